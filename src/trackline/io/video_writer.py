"""Write a video that differs from its source only in the pixels that were changed.

Sound, timestamps, rotation, pixel aspect, bit depth, range and colour tags are carried over. Nothing else is: the
output is built from nothing, so no tag, data stream, subtitle or cover picture can survive.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import av

from trackline.checks import Fps, checked
from trackline.errors import InputError
from trackline.io.kinds import CONTAINERS, STILL_SUFFIXES
from trackline.io.output import PathLike, atomic, check_output, check_suffix
from trackline.io.video import Video
from trackline.io.video.encode import Encoder
from trackline.io.video.frame import Frame
from trackline.io.video.stills import StillWriter
from trackline.types import Image

_QUEUED_FRAMES = 3


def check_video_output(path: PathLike, source: Video | None = None, *, overwrite: bool = True) -> None:
    """Refuse an output that `write_video` would refuse. Call it before any long work."""
    check_output(path, [source.path, *source.pictures] if source else [], overwrite=overwrite)
    if source is None or not source.is_still:
        check_suffix(path, "a video", CONTAINERS)
    elif source.length == 1:
        check_suffix(path, "a picture", STILL_SUFFIXES)
    else:
        check_suffix(path, f"{source.length} pages", (".tif", ".tiff", *CONTAINERS))


@checked
@contextmanager
def write_video(
    path: PathLike, source: Video | None = None, *, fps: Fps | None = None, sound: bool = True, overwrite: bool = True
) -> Iterator["Writer"]:
    """Yield a `Writer`. The file appears when the block ends well, and never otherwise.

    Parameters
    ----------
    path
        A .mp4, .mov or .mkv file, or a picture. It is replaced only with `overwrite`.
    source
        The recording that the frames come from; a still gives a still. None for a camera or made-up frames.
    fps
        The nominal frame rate when there is no `source`.
    sound
        Whether to keep the source's sound.
    """
    check_video_output(path, source, overwrite=overwrite)
    with atomic(path) as temporary, ExitStack() as cleanup:
        if Path(path).suffix.lower() in STILL_SUFFIXES:
            sink: StillWriter | Encoder = StillWriter(temporary, Path(path).suffix)
            cleanup.callback(sink.finish)
        else:
            sink = Encoder(temporary, CONTAINERS[Path(path).suffix.lower()], source, fps, sound, cleanup)
        with ThreadPoolExecutor(1, "trackline-write") as pool:  # innermost: it must stop before anything is closed
            writer = Writer(Path(path), sink, pool)
            yield writer
            writer._finish()


class Writer:
    """Takes frames in order, and encodes them on another thread."""

    def __init__(self, path: Path, sink: StillWriter | Encoder, pool: ThreadPoolExecutor) -> None:
        self._path, self._sink, self._pool = path, sink, pool
        self._pending: deque[Future[None]] = deque()
        self._healthy = True
        self.count = 0
        """The frames taken so far."""

    def write(self, frame: Frame, image: Image | None = None) -> None:
        """Write `frame` with whatever was painted on its `planes`, or the upright BGR `image` in its place.

        Both belong to the writer afterwards: do not change or reuse them.
        """
        if image is not None and image.shape != (*frame.size[::-1], 3):
            raise ValueError(f"image has shape {image.shape}, but the frame needs {(*frame.size[::-1], 3)}")
        self._pending.append(self._pool.submit(self._add, frame, image))
        self.count += 1
        self._wait(_QUEUED_FRAMES)

    def _add(self, frame: Frame, image: Image | None) -> None:
        if self._healthy:  # FFmpeg's state after an error is not safe to use
            self._healthy = False
            self._sink.add(frame, image)
            self._healthy = True

    def _finish(self) -> None:
        if not self.count:
            raise InputError(f"there are no frames to write to {self._path}")
        self._wait(0)
        self._pending.append(self._pool.submit(self._sink.finish))
        self._wait(0)

    def _wait(self, queued: int) -> None:
        try:
            while len(self._pending) > queued:
                self._pending.popleft().result()
        except (av.FFmpegError, OSError) as error:
            raise OSError(f"writing {self._path} failed after {self.count} frames: {error.strerror}") from error
