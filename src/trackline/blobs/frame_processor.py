"""The steps for one frame (stabilise, subtract the background, find blobs, update the tracks), and their preview."""

import logging
from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from trackline.arenas import arena_counts
from trackline.blobs.tracker import ROW, BlobTracker
from trackline.boxes import centres
from trackline.detect.background import MotionSettings
from trackline.detect.background.calibrate import Calibration, calibrate
from trackline.detect.background.clocks import find_clocks
from trackline.detect.background.components import ArenaMap
from trackline.detect.background.sampling import HeldFrame, Sample, chroma_of, shrink
from trackline.detect.background.stabilise import STILL, Stabiliser
from trackline.errors import InputError
from trackline.io.video import Frame, Video, fit
from trackline.regions import Region
from trackline.tables import DEFAULT_FPS
from trackline.types import Bools, Image, Records, Size

_LEAST_FPS = 10.0
_BUMP = 1.5  # pixels
_POLARITY_WORDS = {"dark": "darker than", "light": "lighter than", "both": "darker or lighter than"}

_log = logging.getLogger(__name__)
_FRAMES, _COLUMNS, _TILE = 5, 3, 720
_FOREGROUND, _BODY, _DOUBTFUL, _ARENA = (60, 60, 255), (80, 220, 60), (0, 200, 255), (255, 170, 60)


class FrameProcessor:
    """The background model and the blob tracker for one view. The arguments are those of `MotionDetector`.

    `stamped_fps` is the rate of the frames' own time stamps, if known. Samples are shrunk by `sample_cell`.
    """

    nothing = np.zeros(0, ROW)

    def __init__(
        self,
        size: Size,
        settings: MotionSettings,
        count: int | None,
        arenas: Sequence[Region],
        max_speed: float | None,
        fps: float | None,
        stamped_fps: float | None,
        sample_cell: int,
    ) -> None:
        self.calibration: Calibration | None = None
        self.sample_cell = sample_cell
        self.arenas, self.count, self.size = arenas, count, size
        self._settings, self._fps = settings, fps
        self._empty = None if settings.background is None else self._read_empty(Video(settings.background))
        # In a time-lapse, waiting "two seconds" for an object would be no wait at all, so the clock runs slow.
        self._lapse = max(1.0, _LEAST_FPS / (fps or stamped_fps or DEFAULT_FPS))
        self._tracker = BlobTracker(size, count, max_speed and max_speed * self._lapse)
        self._stamp: float | None = None
        self._clock, self._step, self._bumped = 0.0, 1 / DEFAULT_FPS, False

    def calibrate(self, view: Sequence[Sample], *, complete: bool) -> Calibration:
        """Estimate the background from samples of a view. They are `complete` if they span the frames to come."""
        cell, first, is_new = self.sample_cell, view[0].picture, self.calibration is None
        empty = None if self._empty is None else self._stabilised_empty(self._empty, first)
        self._clocks = find_clocks([sample.picture for sample in view]) * cell
        counts = arena_counts(self.arenas) or ([self.count] if self.count else [])
        found = calibrate(view, self._map_arenas(first, cell), cell, self._settings, counts, empty).coarsened()
        self._tracker.set_sizes(found.sizes, found.cell, new_view=is_new, complete=complete and is_new)
        self.calibration, self.mixture = found, found.mixture()
        self._stabiliser = Stabiliser(self.mixture.background, max(0.3 * found.threshold, 2.5 * found.noise))
        self.finder = found.finder(self._map_arenas(found.background, found.cell))
        return found

    def forget(self) -> None:
        """Drop the calibration, and with it the tracks."""
        self.calibration = None

    def report(self, prefix: str = "") -> None:
        """Log the calibration, under the names of the settings that override it."""
        if (found := self.calibration) is not None:
            size = f"{4 * found.sizes.major:.0f} pixels" if found.sizes.measured else "unknown (no object was sampled)"
            kind = (
                _POLARITY_WORDS[found.polarity] + " the background" + (", or of another colour" if found.colour else "")
            )
            message = "%sLooking for objects %s: polarity %s, threshold %.0f, body size %s."
            _log.info(message, prefix, kind, found.polarity, found.threshold, size)
            if len(self._clocks):
                _log.info("%sIgnoring a clock in the picture, at x %d, y %d.", prefix, *self._clocks[0, :2])

    def process(self, frame: Frame | HeldFrame) -> Records | None:
        """The `ROW` records of the next frame, or None if it does not show the calibrated view."""
        self._keep_time(frame)
        found, grey = self.calibration, (frame.grey(), 1) if isinstance(frame, Frame) else (frame.picture, frame.cell)
        if found is None or (picture := self._stabiliser.stabilise(found.working_picture(*grey))) is None:
            return None
        mixture = self.mixture
        if found.colour is not None:
            assert isinstance(frame, Frame)
            chroma = self._stabiliser.stabilise_colour(chroma_of(frame, found.colour.background.shape))
            picture = found.colour.apply(picture, chroma, mixture.background)
        blobs = self.finder.find(picture, mixture)
        rows = self._tracker.update(blobs, self.finder.pixels, picture, mixture, self._clock, self._step)
        mixture.learn(picture, self._step)
        rows["frame"] = frame.number
        if self._stabiliser.warp is not STILL:
            self._follow_camera(rows, found.cell, frame.number)
        return rows

    def process_alone(self, sample: Sample) -> tuple[Bools, Records]:
        """The foreground mask and the `ROW` records of one sample, as if it were the first frame of a video."""
        found, tracker, mixture = self.calibration, BlobTracker(self.size, self.count, None), self.mixture
        assert found is not None
        picture = found.working_picture(sample.picture, self.sample_cell)
        if found.colour is not None:
            picture = found.colour.apply(picture, sample.chroma, mixture.background)
        tracker.set_sizes(found.sizes, found.cell, new_view=True, complete=True)
        mixture.compare(picture)
        foreground, blobs = (mixture.strength > 0) & (self.finder.arenas >= 0), self.finder.find(picture, mixture)
        return foreground, tracker.update(blobs, self.finder.pixels, picture, mixture, 0.0, self._step)

    def _keep_time(self, frame: Frame | HeldFrame) -> None:
        """Advance a clock that only runs forwards, whatever the time stamps do."""
        stamp = frame.time if self._fps is None else frame.number / self._fps
        if self._stamp is not None and stamp > self._stamp:
            self._step = (stamp - self._stamp) / self._lapse
        self._stamp, self._clock = stamp, self._clock + self._step

    def _follow_camera(self, rows: Records, cell: int, number: int) -> None:
        """Move boxes from the background's pixels to this picture's."""
        motion = (self._stabiliser.warp - STILL) * (1, 1, cell)
        rows["box"] += np.tile(centres(rows["box"]) @ motion[:, :2].T + motion[:, 2], 2)
        if not self._bumped and (shift := np.hypot(*motion @ (self.size[0] / 2, self.size[1] / 2, 1))) > _BUMP:
            self._bumped = True
            message = "Frame %d: the camera has moved by %.0f pixels. Tracking follows it; positions include the shift."
            _log.warning(message, number, shift)

    def _map_arenas(self, picture: Image, cell: int) -> ArenaMap:
        """Each pixel's arena, the first where they overlap. With no arenas the whole picture is one, but for clocks."""
        indices = np.full(picture.shape, -1 if self.arenas else 0, np.int16)
        for index, arena in reversed(list(enumerate(self.arenas))):
            inside = arena.mask((picture.shape[1], picture.shape[0]), 1 / cell)
            if not inside.any() and cell == self.sample_cell:
                raise InputError(f"arena {arena.name!r} lies outside the {self.size[0]} x {self.size[1]} picture")
            indices[inside] = index
        for x1, y1, x2, y2 in self._clocks.astype(np.int64):
            indices[y1 // cell : -(-y2 // cell), x1 // cell : -(-x2 // cell)] = -1
        return indices

    def _read_empty(self, empty: Video) -> Image:
        if empty.size != self.size:
            raise InputError(
                f"the background {empty.path} is {empty.size[0]} x {empty.size[1]} pixels, but the video is "
                f"{self.size[0]} x {self.size[1]}: give a picture of the empty arena from the same camera"
            )
        return shrink(next(empty.pick([1])).grey(), self.sample_cell)

    def _stabilised_empty(self, empty: Image, reference: Image) -> Image:
        stabilised = Stabiliser(reference, 2.0).stabilise(empty)
        if stabilised is None:
            raise InputError(
                f"the background {self._settings.background} does not show the video's view: "
                "give a picture of the empty arena from the same camera position"
            )
        return stabilised


def draw_preview(processor: FrameProcessor, view: Sequence[Sample]) -> Image:
    """Tile the background and a few of a view's samples, with their foreground tinted and their bodies boxed."""
    assert processor.calibration is not None
    size = fit((processor.size[0] * _TILE, processor.size[1] * _TILE), _TILE)
    zoom = size[0] / processor.size[0]
    tiles = [_tile(processor.calibration.background, size)]
    captions = ["background"]
    for index in np.unique(np.linspace(0, len(view) - 1, _FRAMES).round().astype(int)):
        foreground, rows = processor.process_alone(view[index])
        tile = _tile(view[index].picture, size)
        tinted = cv2.resize(foreground.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.2
        tile[tinted] = (tile[tinted] + np.array(_FOREGROUND)) // 2
        for (x1, y1, x2, y2), known in zip((rows["box"] * zoom).round().astype(int).tolist(), rows["id"] > 0):
            cv2.rectangle(tile, (x1, y1), (x2, y2), _BODY if known else _DOUBTFUL)
        tiles.append(tile)
        captions.append(f"frame {view[index].number}: {np.count_nonzero(rows['id'] > 0)} found")
    for tile, caption in zip(tiles, captions):
        cv2.polylines(
            tile, [(arena.outline * zoom).round().astype(np.int32) for arena in processor.arenas], True, _ARENA
        )
        tile[:26, :230] //= 4
        cv2.putText(tile, caption, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMNS)
    return np.vstack([np.hstack(tiles[first : first + _COLUMNS]) for first in range(0, len(tiles), _COLUMNS)])


def _tile(grey: Image, size: Size) -> Image:
    return cast(Image, cv2.cvtColor(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2BGR))
