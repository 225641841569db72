"""The steps from a picture to the bodies in it, against the background of the view last surveyed."""

import logging
from collections.abc import Sequence

import numpy as np

from trackline.blobs.state import ROW
from trackline.blobs.tracker import Herd
from trackline.boxes import centres
from trackline.detect.background.calibrate import Scene, survey
from trackline.detect.background.components import ArenaMap, BlobFinder
from trackline.detect.background.samples import Picture
from trackline.detect.background.settings import MotionSettings
from trackline.detect.background.stabilise import STILL, Steadier
from trackline.detect.background.views import Sample, shrink, survey_cell
from trackline.errors import InputError
from trackline.io.video import Video
from trackline.regions import Region
from trackline.tables import DEFAULT_FPS
from trackline.types import Bools, Image, Records, Size

_LEAST_FPS = 10.0
_BUMP = 1.5  # pixels
_LOOKS = {"dark": "darker than", "light": "lighter than", "both": "darker or lighter than"}

_log = logging.getLogger(__name__)


class Watcher:
    """Holds a view's background and the bodies in front of it. The arguments are `MotionDetector`'s.

    `stamped_fps` is the rate of the frames' own time stamps, if known.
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
    ) -> None:
        self.scene: Scene | None = None
        self.survey_cell = survey_cell(size, settings.body_size)
        self.arenas, self.count, self.size = arenas, count, size
        self._settings, self._fps = settings, fps
        self._empty = None if settings.background is None else self._read_empty(Video(settings.background))
        # In a time-lapse, waiting "two seconds" for an animal would be no wait at all, so the clock runs slow.
        self._lapse = max(1.0, _LEAST_FPS / (fps or stamped_fps or DEFAULT_FPS))
        self._herd = Herd(size, count, max_speed and max_speed * self._lapse)
        self._stamp: float | None = None
        self._clock, self._step, self._bumped = 0.0, 1 / DEFAULT_FPS, False

    def survey(self, view: Sequence[Sample], *, complete: bool) -> None:
        """Take the background from a view's samples. It is `complete` if they include what is yet to be watched."""
        pictures, cell = [sample.picture for sample in view], self.survey_cell
        empty = None if self._empty is None else self._steadied_empty(self._empty, pictures[0])
        found = survey(pictures, self._map_arenas(pictures[0], cell), cell, self._settings, self.count, empty)
        scene = found.coarsened()
        self._herd.expect(scene.sizes, scene.cell, new_view=self.scene is None, complete=complete and not self.scene)
        self.scene, self.mixture = scene, scene.mixture()
        self._steadier = Steadier(self.mixture.backdrop, max(0.3 * scene.threshold, 2.5 * scene.noise))
        least_mass = max(0.2 * scene.sizes.smallest, 2.5 * scene.cell**2)
        self.finder = BlobFinder(self._map_arenas(scene.backdrop, scene.cell), scene.cell, least_mass)

    def forget(self) -> None:
        """Drop the view and, with it, its bodies."""
        self.scene = None

    def report(self, prefix: str = "") -> None:
        """Tell the user what the survey found, in the terms of the settings that override it."""
        if (scene := self.scene) is not None:
            size = f"{4 * scene.sizes.major:.0f} pixels" if scene.sizes.measured else "unknown (no animal was sampled)"
            message = "%sLooking for animals %s the background: polarity %s, threshold %.0f, body size %s."
            _log.info(message, prefix, _LOOKS[scene.polarity], scene.polarity, scene.threshold, size)

    def watch(self, picture: Picture) -> Records | None:
        """The `ROW`s of the bodies in the next picture; None if it does not show the surveyed view."""
        self._keep_time(picture)
        if self.scene is None or (steadied := self._steadier.steady(shrink(picture.grey, self.scene.cell))) is None:
            return None
        mixture = self.mixture
        blobs = self.finder.find(mixture.compare(steadied), steadied, mixture.backdrop)
        rows = self._herd.update(blobs, self.finder.pixels, mixture.shelter, self._clock, self._step)
        mixture.learn(steadied, self._step)
        rows["frame"] = picture.number
        if self._steadier.warp is not STILL:
            self._follow_camera(rows, self.scene.cell, picture.number)
        return rows

    def glance(self, steadied: Image) -> tuple[Bools, Records]:
        """The foreground and the bodies in a lone working picture, as if the video began with it."""
        assert self.scene is not None
        herd, mixture = Herd(self.size, self.count, None), self.mixture
        herd.expect(self.scene.sizes, self.scene.cell, new_view=True, complete=True)
        foreground = (mixture.compare(steadied) > 0) & (self.finder.arenas >= 0)
        blobs = self.finder.find(mixture.strength, steadied, mixture.backdrop)
        return foreground, herd.update(blobs, self.finder.pixels, mixture.shelter, 0.0, self._step)

    def _keep_time(self, picture: Picture) -> None:
        """Advance a clock that only runs forwards, whatever the time stamps do."""
        stamp = picture.time if self._fps is None else picture.number / self._fps
        if self._stamp is not None and stamp > self._stamp:
            self._step = (stamp - self._stamp) / self._lapse
        self._stamp, self._clock = stamp, self._clock + self._step

    def _follow_camera(self, rows: Records, cell: int, number: int) -> None:
        """Move boxes from the background's pixels to this picture's."""
        motion = (self._steadier.warp - STILL) * (1, 1, cell)
        rows["box"] += np.tile(centres(rows["box"]) @ motion[:, :2].T + motion[:, 2], 2)
        if not self._bumped and (shift := np.hypot(*motion @ (self.size[0] / 2, self.size[1] / 2, 1))) > _BUMP:
            self._bumped = True
            message = "Frame %d: the camera has moved by %.0f pixels. Tracking follows it; positions include the shift."
            _log.warning(message, number, shift)

    def _map_arenas(self, picture: Image, cell: int) -> ArenaMap:
        """Each pixel's arena, the first where they overlap. With no arenas the whole picture is one."""
        indices = np.full(picture.shape, -1 if self.arenas else 0, np.int16)
        for index, arena in reversed(list(enumerate(self.arenas))):
            inside = arena.mask((picture.shape[1], picture.shape[0]), 1 / cell)
            if not inside.any() and cell == self.survey_cell:
                raise InputError(f"arena {arena.name!r} lies outside the {self.size[0]} x {self.size[1]} picture")
            indices[inside] = index
        return indices

    def _read_empty(self, empty: Video) -> Image:
        if empty.size != self.size:
            raise InputError(
                f"the background {empty.path} is {empty.size[0]} x {empty.size[1]} pixels, but the video is "
                f"{self.size[0]} x {self.size[1]}: give a picture of the empty arena from the same camera"
            )
        return shrink(next(empty.pick([1])).grey(), self.survey_cell)

    def _steadied_empty(self, empty: Image, reference: Image) -> Image:
        steadied = Steadier(reference, 2.0).steady(empty)
        if steadied is None:
            raise InputError(
                f"the background {self._settings.background} does not show the video's view: "
                "give a picture of the empty arena from the same camera position"
            )
        return steadied
