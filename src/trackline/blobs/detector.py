"""`MotionDetector`: background subtraction and blob tracking, for a file or a stream from a fixed camera."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from trackline.arenas import warn_of_empty_arenas
from trackline.cpus import preloading, sharing_the_gil
from trackline.detect.background import MotionSettings
from trackline.detect.background.sampling import LEAST_BODY, HeldFrame, Reservoir, Sample, SampledVideo, sample_cell
from trackline.errors import InputError
from trackline.io.output import PathLike, check_output, check_suffix
from trackline.io.video import Frame, Video
from trackline.io.video.stills import write_picture
from trackline.progress import progress
from trackline.regions import Region
from trackline.tables import Detections, Evidence, Footage, Source, Tracks
from trackline.types import Floats, Image, Ints, Records, Size

if TYPE_CHECKING:
    from trackline.blobs.frame_processor import FrameProcessor

_ATTACHED, _MANY = 0.8, 0.25  # shares of a track's rows, and of all rows

_MOVING_CAMERA = (
    "the camera moves or the view keeps changing, and the motion detector needs a fixed camera: "
    "use a neural detector (--detector objects, or your own ONNX file), or pick a steady stretch with --start and --end"
)
_PATIENCE = 10  # frames that may fail to fit a stream's view before it is given up
_FIRST_CALIBRATION, _LATER_CALIBRATION = 8, 64  # frames of a stream: at its start, and after its view has changed


_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrameResult:
    """The bodies in one frame."""

    rows: Floats
    """(N, 6) x1, y1, x2, y2, score, class."""
    id: Ints
    """-1 for a thing not yet taken for an object."""
    source: NDArray[np.int8]
    """`Source.PREDICTED` for a position estimated inside a blob that several bodies share."""
    extra: dict[str, NDArray[Any]]
    """``area`` in pixels, the long axis's ``angle`` in degrees, the mean ``grey`` level and, with arenas, ``arena``."""
    records: Records
    """The `ROW`s that all this is from."""


def to_frame_result(rows: Records, arenas: Sequence[Region]) -> FrameResult:
    """One frame's `ROW`s, or any number of frames', as columns."""
    extra = {name: rows[name].astype(np.float64).round(1) for name in ("area", "angle", "grey")}
    if arenas:
        extra["arena"] = np.array([arena.name for arena in arenas])[rows["arena"]]
    boxes = np.column_stack([rows["box"], rows["score"].astype(np.float64).round(2), np.full(len(rows), -1.0)])
    source = np.where(rows["shared"], Source.PREDICTED, Source.DETECTED).astype(np.int8)
    return FrameResult(boxes, rows["id"].astype(np.int64), source, extra, rows)


def to_tracks(rows: Records, arenas: Sequence[Region], footage: Footage) -> Tracks:
    """The rows that have an id, with all rows as their evidence. Its embeddings are the crops, head first."""
    from trackline.blobs.crops import find_heads  # loads Numba

    seen, flipped = to_frame_result(rows, arenas), find_heads(rows)
    seen.extra["heading"] = (seen.extra["angle"] - np.copysign(180, seen.extra["angle"]) * flipped).round(1)
    embeddings: Any = np.where(flipped[:, None, None], rows["crop"][:, ::-1], rows["crop"])  # int8, to save memory
    embeddings = embeddings.reshape(len(rows), math.prod(embeddings.shape[1:]))
    columns = {"score": seen.rows[:, 4], "extra": seen.extra, "footage": footage}
    detections = Detections.of(rows["frame"], rows["box"], **columns)
    tracks = Tracks.of(rows["frame"], rows["box"], id=seen.id, row=np.arange(len(rows)), source=seen.source, **columns)
    # A body that took over an id continues that id's chain; one that never had an id has a chain of its own.
    serial = rows["serial"].astype(np.int64)
    chain_of = np.arange(serial.max(initial=0) + 1) + seen.id.max(initial=0)
    chain_of[serial[seen.id > 0]] = seen.id[seen.id > 0]
    chain = chain_of[serial]
    belief = np.where(np.isin(serial, serial[seen.id > 0]), 0.95, detections.score) * rows["belief"]
    still: dict[str, Any] = {"camera_frame": np.zeros(0, np.int64), "camera_motion": np.zeros((0, 2, 3))}
    evidence = Evidence(detections=detections, track_serial=chain, belief=belief, embeddings=embeddings, **still)
    order = np.lexsort((seen.id, rows["frame"]))
    return replace(tracks.take(order[seen.id[order] > 0]), evidence=evidence)


def warn_of_fragments(tracks: Tracks) -> None:
    """Warn if many rows belong to tracks that hardly ever leave one other track, as the parts of one object do."""
    from trackline.core.table_matching import overlapping_pairs  # loads Numba

    touching, lengths = overlapping_pairs(tracks.frame, tracks.box, tracks.frame, tracks.box), np.bincount(tracks.id)
    one, other = tracks.id[touching["row"]], tracks.id[touching["column"]]
    pairs, frames = np.unique((one * len(lengths) + other)[one != other], return_counts=True)
    ids = pairs // max(len(lengths), 1)
    attached = np.unique(ids[frames > _ATTACHED * lengths[ids]])
    if lengths[attached].sum() > _MANY * len(tracks):
        _log.warning(
            "%d of the %d tracks hardly ever leave another one, so they may be parts of one object. Look at --preview, "
            "and give --count or --body-size; for people and vehicles seen from close by, use --detector objects.",
            *(len(attached), np.count_nonzero(lengths)),
        )


class MotionDetector:
    """Finds and follows whatever moves in front of a fixed camera.

    Parameters
    ----------
    settings
        Overrides for what is otherwise found from the video.
    count
        How many objects there are, if known. It helps to find those that rest, and to split those that touch.
    arenas
        Only these regions are watched, and no track passes from one to another.
    max_speed
        Pixels per second that no object exceeds.
    fps
        The rate at which the frames were captured, if not that of their time stamps.
    """

    def __init__(
        self,
        settings: MotionSettings | None = None,
        *,
        count: int | None = None,
        arenas: Sequence[Region] = (),
        max_speed: float | None = None,
        fps: float | None = None,
    ) -> None:
        self.settings, self.arenas = settings or MotionSettings(), tuple(arenas)
        self._count, self._max_speed, self._fps = count, max_speed, fps
        self._processor: FrameProcessor | None = None
        self._reservoir: Reservoir | None = Reservoir(1 if self.settings.background else _FIRST_CALIBRATION)
        self._misfits = 0

    def track(
        self, video: Video, start: int | None = None, end: int | None = None, later: Sequence[str] = ()
    ) -> Tracks:
        """The tracks in frames `start` to `end`. Raises `InputError` if the camera moves.

        The modules that the caller needs `later` load meanwhile.
        """
        sampled, views, processor = self._open(video, start, end)
        found = processor.calibration
        cell = found.cell if found and found.colour is None and len(views) == 1 else 0
        with preloading(*later), closing(sampled.frames(cell)) as frames:
            shown = progress(frames, f"Tracking {video.path.name}", sampled.end - sampled.start + 1)
            rows = _process_all(shown, sampled, views, processor)
        footage = video.footage if self._fps is None else replace(video.footage, fps=self._fps, times=None)
        tracks = to_tracks(rows, self.arenas, footage)
        if self._count is None:  # else the count's solver does
            warn_of_empty_arenas(tracks, self.arenas)
            warn_of_fragments(tracks)
        return tracks

    def preview(self, video: Video, out: PathLike, start: int | None = None, end: int | None = None) -> None:
        """Write one picture of the background and of what stands out from it in a few frames."""
        check_suffix(out, "the preview", [".png", ".jpg", ".jpeg"])
        check_output(out, [video.path, *video.pictures, self.settings.background or video.path])
        write_picture(out, self.preview_picture(video, start, end))

    def preview_picture(self, video: Video, start: int | None = None, end: int | None = None) -> Image:
        """The (H, W, 3) BGR picture that `preview` writes."""
        from trackline.blobs.frame_processor import draw_preview

        _, views, processor = self._open(video, start, end)
        processor.report()
        return draw_preview(processor, views[0])

    def warm_up(self) -> None:
        """Load, or compile, the detector's kernels now rather than on a stream's first frames."""
        blank, processor = (
            Frame.from_bgr(np.zeros((8, 8, 3), np.uint8), 1, 0.0),
            MotionDetector()._new_processor((8, 8), 1),
        )
        processor.calibrate([Sample.of(blank, 1)], complete=True)
        processor.process(blank)

    def detect(self, frame: Frame) -> FrameResult:
        """The objects in the next frame of a stream. The background is learned from the frames so far."""
        processor = self._processor = self._processor or self._new_processor(
            frame.size, sample_cell(frame.size, self.settings.body_size)
        )
        if self._reservoir is not None and self._reservoir.add(frame, processor.sample_cell):
            self._calibrate_stream(processor, self._reservoir)
        rows = processor.process(frame)
        self._misfits = self._misfits + 1 if rows is None and processor.calibration else 0
        if self._misfits > _PATIENCE:
            _log.warning("Frame %d: the view has changed. Learning the background again.", frame.number)
            processor.forget()
            self._reservoir = Reservoir(_LATER_CALIBRATION)
        return to_frame_result(processor.nothing if rows is None else rows, self.arenas)

    def _calibrate_stream(self, processor: FrameProcessor, reservoir: Reservoir) -> None:
        from trackline.detect.background.views import sort_into_views

        views = sort_into_views(reservoir.samples)
        if views and 2 * len(views[-1]) > len(reservoir.samples):
            known = processor.calibration is not None and processor.calibration.sizes.measured
            processor.calibrate(views[-1], complete=self.settings.background is not None)
            if processor.calibration is not None and processor.calibration.sizes.measured:
                self._reservoir = None if reservoir.full else reservoir
                if reservoir.full or not known:
                    processor.report()
        elif processor.calibration is None:
            _log.warning("Nothing is tracked while %s.", _MOVING_CAMERA)
            self._reservoir = Reservoir(4 * _LATER_CALIBRATION)

    def _open(
        self, video: Video, start: int | None, end: int | None, cell: int | None = None
    ) -> tuple[SampledVideo, list[list[Sample]], FrameProcessor]:
        """The frames, the samples of each view, and a processor that is calibrated on the first view."""
        cell = cell or sample_cell(video.size, self.settings.body_size)
        # On a short clip, loading the compiled code takes as long as decoding, so the two overlap.
        with ThreadPoolExecutor(1, "trackline-sample") as pool:
            sampling = pool.submit(SampledVideo, video, start, end, cell)
            with sharing_the_gil():
                from trackline.detect.background.views import lasting_views, resampled

                self.warm_up()
            processor, sampled = self._new_processor(video.size, cell, video.footage.fps), sampling.result()
        if not (views := lasting_views(sampled, float(video.rate))):
            raise InputError(f"{video.path}: {_MOVING_CAMERA}")
        views[0], sampled.samples = resampled(views[0], sampled), []  # so that a view is let go once it is learnt
        sizes = processor.calibrate(views[0], complete=True).sizes
        if cell > 1 and not (sizes.measured and 4 * sizes.major >= LEAST_BODY * cell):
            del sampled, sampling, views, processor  # shrinking the samples may have hidden the objects
            return self._open(video, start, end, cell // 2)
        return sampled, views, processor

    def _new_processor(self, size: Size, cell: int, stamped_fps: float | None = None) -> FrameProcessor:
        from trackline.blobs.frame_processor import FrameProcessor

        limits = self._count, self.arenas, self._max_speed
        return FrameProcessor(size, self.settings, *limits, self._fps, stamped_fps, cell)


def _process_all(
    frames: Iterable[Frame | HeldFrame], sampled: SampledVideo, views: list[list[Sample]], processor: FrameProcessor
) -> Records:
    """The rows of all frames. The processor, which knows the first view, learns each next one as it comes."""
    from trackline.detect.background.views import resampled

    found, spans, unseen = bytearray(), [_announce(views.pop(0), processor, "")], []
    for frame in frames:
        rows = processor.process(frame)
        if rows is None and frame.number >= spans[-1].stop and views:
            processor.forget()
            processor.calibrate(view := resampled(views.pop(0), sampled), complete=True)
            spans.append(_announce(view, processor, f"From frame {frame.number}: "))
            rows = processor.process(frame)
        if rows is None:
            unseen.append(frame.number)
        else:
            found += rows.tobytes()
    rows = np.frombuffer(found, processor.nothing.dtype)
    # The blurred frames of a moving camera may pass for a view, which most of the frames between them then fail.
    for span in spans:
        if 2 * np.isin(span, unseen).sum() > len(span):
            rows, unseen = rows[~np.isin(rows["frame"], span)], sorted({*unseen, *span})
    if unseen:
        _log.warning(
            "Nothing was tracked in %d frames between %d and %d, in which the camera moves, the view differs or "
            "the light fails. If the camera is steady there, track them apart with --start and --end.",
            *(len(unseen), unseen[0], unseen[-1]),
        )
    return rows


def _announce(view: Sequence[Sample], processor: FrameProcessor, prefix: str) -> range:
    """Log what calibration found in a view, and return the frames that it spans."""
    from trackline.detect.background.views import find_slide

    processor.report(prefix)
    if slide := find_slide(view):
        _log.warning(
            "Between frames %d and %d the ground starts to slide under the camera, by %.0f pixels or more. "
            "Positions include the shift: track the stretches apart with --start and --end.",
            *(slide[0], slide[1], slide[2] * processor.sample_cell),
        )
    return range(view[0].number, view[-1].number + 1)
