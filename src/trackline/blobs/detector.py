"""`MotionDetector`: background subtraction and blob tracking, for a file or a stream from a fixed camera."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from trackline.arenas import warn_of_empty_arenas
from trackline.blobs.results import FrameResult, to_frame_result, to_tracks, warn_of_fragments
from trackline.detect.background.sampling import LEAST_BODY, Reservoir, Sample, SampledVideo, sample_cell
from trackline.detect.background.settings import MotionSettings
from trackline.errors import InputError
from trackline.io.output import PathLike, check_output, check_suffix
from trackline.io.video import Frame, Video
from trackline.io.video.stills import write_picture
from trackline.progress import progress
from trackline.regions import Region
from trackline.tables import Tracks
from trackline.types import Image, Records, Size

if TYPE_CHECKING:
    from trackline.blobs.frame_processor import FrameProcessor

_MOVING_CAMERA = (
    "the camera moves or the view keeps changing, and the motion detector needs a fixed camera: "
    "use a neural detector (--detector objects, or your own ONNX file), or pick a steady stretch with --start and --end"
)
_SWITCH_INTERVAL = 5e-5  # seconds; at Python's usual 5 ms, imports keep the decoder waiting for the GIL at every frame
_PATIENCE = 10  # frames that may fail to fit a stream's view before it is given up
_FIRST_CALIBRATION, _LATER_CALIBRATION = 8, 64  # frames of a stream: at its start, and after its view has changed

_log = logging.getLogger(__name__)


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

    def track(self, video: Video, start: int | None = None, end: int | None = None) -> Tracks:
        """The tracks in frames `start` to `end`. Raises `InputError` if the camera moves."""
        sampled, views, processor = self._open(video, start, end)
        frames = progress(sampled, f"Tracking {video.path.name}", sampled.end - sampled.start + 1)
        rows = _process_all(frames, sampled, views, processor)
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
            interval = sys.getswitchinterval()
            sys.setswitchinterval(_SWITCH_INTERVAL)
            try:
                from trackline.detect.background.views import lasting_views, resampled

                self.warm_up()
            finally:
                sys.setswitchinterval(interval)
            processor, sampled = self._new_processor(video.size, cell, video.footage.fps), sampling.result()
        if not (views := lasting_views(sampled, float(video.rate))):
            raise InputError(f"{video.path}: {_MOVING_CAMERA}")
        views[0] = resampled(views[0], sampled)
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
    frames: Iterable[Frame], sampled: SampledVideo, views: list[list[Sample]], processor: FrameProcessor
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
