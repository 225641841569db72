"""`MotionDetector`: surveys a view, watches it, and starts again when the view changes."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from trackline.blobs.results import Sighting, to_sighting, to_tracks
from trackline.detect.background.samples import MOVING_CAMERA, Picture, Recording
from trackline.detect.background.settings import MotionSettings
from trackline.detect.background.views import Reservoir, Sample, sort_into_views, survey_cell
from trackline.io.output import PathLike
from trackline.io.video import Frame, Video
from trackline.progress import progress
from trackline.regions import Region
from trackline.tables import Tracks
from trackline.types import Records, Size

if TYPE_CHECKING:
    from trackline.blobs.frame_processor import Watcher

_BRISK = 5e-5  # seconds; at Python's usual 5 ms, imports keep the decoder waiting for the GIL at every frame
_PATIENCE = 10  # frames that may fail to fit a stream's view before it is given up
_FIRST_SURVEY, _LATER_SURVEY = 8, 64  # frames of a stream: at its start, and after its view has changed

_log = logging.getLogger(__name__)


class MotionDetector:
    """Finds and follows whatever moves in front of a fixed camera.

    Parameters
    ----------
    settings
        Overrides for what is otherwise found from the video.
    count
        How many animals there are, if known. It helps to divide those that touch from the start.
    arenas
        Only these regions are watched, and no body passes from one to another.
    max_speed
        Pixels per second that no animal exceeds.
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
        self._watcher: Watcher | None = None
        self._reservoir: Reservoir | None = Reservoir(1 if self.settings.background else _FIRST_SURVEY)
        self._misfits = 0

    def track(self, video: Video, start: int | None = None, end: int | None = None) -> Tracks:
        """The tracks in frames `start` to `end`. Raises `InputError` if the camera moves."""
        recording, watcher = self._open(video, start, end)
        total = recording.end - recording.start + 1
        rows = bytearray()
        for found in progress(self._watch(recording, watcher), f"Tracking {video.path.name}", total):
            rows += found.data
        footage = video.footage if self._fps is None else replace(video.footage, fps=self._fps, times=None)
        return to_tracks(np.frombuffer(rows, watcher.nothing.dtype), self.arenas, footage)

    def preview(self, video: Video, out: PathLike, start: int | None = None, end: int | None = None) -> None:
        """Write one picture of the background and of what stands out from it in a few frames."""
        from trackline.blobs.preview import check_preview, write_preview

        check_preview(out, [video.path, *video.pictures, self.settings.background or video.path])
        recording, watcher = self._open(video, start, end)
        view = recording.take_view()
        watcher.survey(view, complete=True)
        watcher.report()
        write_preview(out, watcher, view)

    def warm_up(self) -> None:
        """Load, or compile, the detector's kernels now rather than on a stream's first frames."""
        blank, watcher = np.zeros((8, 8), np.uint8), MotionDetector()._new_watcher((8, 8))
        watcher.survey([Sample(1, blank)], complete=True)
        watcher.watch(Picture(1, 0.0, blank))

    def detect(self, frame: Frame) -> Sighting:
        """The bodies in a stream's next frame. The background is learnt on the way, from the first few frames on."""
        watcher = self._watcher = self._watcher or self._new_watcher(frame.size)
        picture = Picture(frame.number, frame.time, frame.grey())
        if self._reservoir is not None and self._reservoir.add(frame.number, picture.grey, watcher.survey_cell):
            self._survey_stream(watcher, self._reservoir)
        rows = watcher.watch(picture)
        self._misfits = self._misfits + 1 if rows is None and watcher.scene else 0
        if self._misfits > _PATIENCE:
            _log.warning("Frame %d: the view has changed. Learning the background again.", frame.number)
            watcher.forget()
            self._reservoir = Reservoir(_LATER_SURVEY)
        return to_sighting(watcher.nothing if rows is None else rows, self.arenas)

    def _survey_stream(self, watcher: Watcher, reservoir: Reservoir) -> None:
        views = sort_into_views(reservoir.samples)
        if views and 2 * len(views[-1]) > len(reservoir.samples):
            known = watcher.scene is not None and watcher.scene.sizes.measured
            watcher.survey(views[-1], complete=self.settings.background is not None)
            if watcher.scene is not None and watcher.scene.sizes.measured:
                self._reservoir = None if reservoir.full else reservoir
                if reservoir.full or not known:
                    watcher.report()
        elif watcher.scene is None:
            _log.warning("Nothing is tracked while %s.", MOVING_CAMERA)
            self._reservoir = Reservoir(4 * _LATER_SURVEY)

    def _open(self, video: Video, start: int | None, end: int | None) -> tuple[Recording, Watcher]:
        # On a short clip, loading the compiled code takes as long as decoding, so the two overlap.
        with ThreadPoolExecutor(1, "trackline-survey") as pool:
            recording = pool.submit(Recording, video, start, end, survey_cell(video.size, self.settings.body_size))
            interval = sys.getswitchinterval()
            sys.setswitchinterval(_BRISK)
            try:
                self.warm_up()
            finally:
                sys.setswitchinterval(interval)
            watcher = self._new_watcher(video.size, video.footage.fps)
            return recording.result(), watcher

    def _new_watcher(self, size: Size, stamped_fps: float | None = None) -> Watcher:
        from trackline.blobs.frame_processor import Watcher

        return Watcher(size, self.settings, self._count, self.arenas, self._max_speed, self._fps, stamped_fps)

    def _watch(self, recording: Recording, watcher: Watcher) -> Iterator[Records]:
        view_end, unseen = 0, []
        for picture in recording:
            rows = watcher.watch(picture)
            if rows is None and picture.number > view_end and recording.views:
                view = recording.take_view()
                view_end = view[-1].number
                watcher.forget()
                watcher.survey(view, complete=True)
                watcher.report(f"From frame {picture.number}: " if picture.number > recording.start else "")
                rows = watcher.watch(picture)
            if rows is None:
                unseen.append(picture.number)
            yield watcher.nothing if rows is None else rows
        if unseen:
            _log.warning(
                "Nothing was tracked in %d frames between %d and %d, in which the camera moves, the view differs or "
                "the light fails. If the camera is steady there, track them apart with --start and --end.",
                *(len(unseen), unseen[0], unseen[-1]),
            )
