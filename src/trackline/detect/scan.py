"""From a video to detections. Decoding, colour conversion, the detector and the caller's own work overlap."""

from array import array
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from trackline.detect.found import Detector, FrameDetections, join_payloads, names_of, run_detector
from trackline.io.inputs import FrameReader
from trackline.io.video import Frame, Video
from trackline.progress import progress
from trackline.tables import Detections
from trackline.types import Image

F = TypeVar("F")
T = TypeVar("T")


def detect_frame(
    frame: Frame, detector: Detector, reader: FrameReader | None = None, image: Image | None = None, **options: Any
) -> FrameDetections:
    """Run `detector(image, **options)` on the picture as a player shows it, since detectors miss what is squeezed.

    Pass one `reader` with all the frames of a sequence, so that classes given as text keep their numbers. `image` is
    `frame.shown()`, if that has been made already.
    """
    if image is None:  # scaling the decoder's planes is several times quicker than converting them whole
        reduced_size = getattr(detector, "reduced_size", None)
        image = frame.shown(reduced_size and reduced_size(frame.shown_size))
    found, (scale, shift) = run_detector(detector, image, reader or FrameReader(), **options), frame.shown_to_frame()
    found = found.transformed(scale * frame.shown_size / image.shape[1::-1], shift, frame.size)
    return replace(found, image=image, class_names=names_of(detector) or found.class_names)


def scan(
    video: Video,
    detector: Detector | None,
    *,
    start: int = 1,
    end: int | None = None,
    every: int = 1,
    options: Callable[[Frame], Mapping[str, Any]] | None = None,
    visit: Callable[[Frame, FrameDetections], object] | None = None,
    threads: int | None = None,
) -> Detections:
    """The detections in a video, in frame order, with the video's `footage` and the detector's `class_names`.

    Parameters
    ----------
    detector
        A function from a BGR image to detections. With None, the frames are only visited.
    start, end, every
        The frames to read: one in `every` from `start` to `end`, counted from 1, both included.
    options
        Gives the keyword arguments of the detector's call for each frame.
    visit
        Called with each of those frames and its detections, in order, on the calling thread.
    threads
        How many frames are detected at once. With 0, the detector runs on the calling thread. The default is 2 for a
        detector whose `thread_safe` attribute is true, and 0 for any other.
    """
    reader = FrameReader()
    if threads is None:
        threads = 2 if getattr(detector, "thread_safe", False) else 0

    def detect(frame: Frame, image: Image | None = None) -> FrameDetections:
        if detector is None:
            return FrameDetections()
        return detect_frame(frame, detector, reader, image, **(options(frame) if options else {}))

    numbers, values, points = array("q"), array("d"), False
    payloads, counts, names = [], [], names_of(detector)
    last = end or video.expected_length
    prepare: Callable[[Frame], Any] = detect if threads or detector is None else Frame.shown
    with closing(video.frames(start, end)) as frames:
        wanted = (frame for frame in frames if (frame.number - start) % every == 0)
        with closing(map_in_order(prepare, wanted, max(threads, 1))) as prepared:
            for frame, result in progress(prepared, "Detecting", last and (last - start) // every + 1):
                found = result if isinstance(result, FrameDetections) else detect(frame, result)
                numbers.extend([frame.number] * len(found.rows))
                values.frombytes(found.rows.tobytes())
                points, names = points or found.points, found.class_names or names
                if len(found.rows):
                    payloads.append(found.extra)
                    counts.append(len(found.rows))
                if visit is not None:
                    visit(frame, found)
    rows = np.frombuffer(values).reshape(-1, 6)
    return Detections.of(
        numbers,
        rows[:, :4],
        score=rows[:, 4],
        class_id=np.nan_to_num(rows[:, 5], nan=-1),
        points=points,
        extra=join_payloads(payloads, counts),
        class_names=names,
        footage=video.footage,
    )


def map_in_order(
    work: Callable[[F], T], frames: Iterable[F], threads: int, ahead: int = 0
) -> Generator[tuple[F, T], None, None]:
    """Each frame with `work(frame)`, in order. Other threads work `ahead` frames ahead, or two each if that is more."""
    pending: deque[tuple[F, Future[T]]] = deque()
    pool = ThreadPoolExecutor(threads, "trackline-detect")
    try:
        for frame in frames:
            pending.append((frame, pool.submit(work, frame)))
            if len(pending) > max(2 * threads, ahead):
                first, result = pending.popleft()
                yield first, result.result()
        yield from ((frame, result.result()) for frame, result in pending)
    finally:
        pool.shutdown(cancel_futures=True)
