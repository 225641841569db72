"""Any frame of a video by its number, for a viewer that plays, steps and jumps. Frames stay in memory only."""

import threading
from collections import OrderedDict
from collections.abc import Generator

import cv2

from trackline.boxes import clip, grow, whole_pixels
from trackline.errors import InputError
from trackline.io.video import Frame, Video
from trackline.types import Floats, Image

_CACHE_PIXELS = 200_000_000
_THUMBNAIL = 160
_SKIP = 30
"""Frames that are sooner decoded in order than sought."""
_BACK = 20
"""Frames that are decoded together when the viewer steps backwards."""


class Frames:
    """A cache of recent frames in front of a `Video`."""

    def __init__(self, video: Video) -> None:
        self.video, self._lock, self._thumbnail_lock = video, threading.Lock(), threading.Lock()
        self._cache: OrderedDict[int, Frame] = OrderedDict()
        self._room = max(4, min(600, _CACHE_PIXELS // (video.size[0] * video.size[1])))
        self._reader: Generator[Frame, None, None] | None = None
        self._next = 0

    def get(self, number: int) -> Frame:
        """The frame with this number, from 1."""
        with self._lock:
            if number not in self._cache and 1 <= number <= (self.video.length or number):
                self._load(number)
            if number not in self._cache:
                raise InputError(f"{self.video.path.name} has no frame {number}")
            self._cache.move_to_end(number)
            return self._cache[number]

    def thumbnail(self, number: int, box: Floats) -> bytes:
        """A box of a frame, as a small JPEG."""
        with self._thumbnail_lock:  # one at a time and past the cache, so that the viewer stays quick
            frame = next(self.video.pick([number]))
        x1, y1, x2, y2 = whole_pixels(clip(grow(box[None], 0.1), frame.size))[0].astype(int).tolist()
        crop = frame.bgr(frame.size)[min(y1, frame.size[1] - 1) : max(y2, 1), min(x1, frame.size[0] - 1) : max(x2, 1)]
        step = max(1, max(crop.shape) // _THUMBNAIL)
        return jpeg(crop[::step, ::step])

    def close(self) -> None:
        """Stop the reader's thread."""
        if self._reader is not None:
            self._reader.close()
        self._reader = None

    def _load(self, number: int) -> None:
        ahead = number - self._next if self._reader is not None else -1
        if not (0 <= ahead <= _SKIP or (ahead > 0 and self._sequential())):
            playing = number == 1 or any(number - step in self._cache for step in range(1, _SKIP))  # at any speed
            if number + 1 in self._cache or not (playing or self._sequential()):
                back = min(_BACK, self._room // 2) if number + 1 in self._cache else 0
                for frame in self.video.pick(range(number - back, number + 1)):
                    self._keep(frame)
                return
            self.close()
            self._reader = self.video.frames(number)
        assert self._reader is not None
        try:
            for frame in self._reader:
                self._keep(frame)
                self._next = frame.number + 1
                if frame.number == number:
                    return
        except InputError:
            self.close()
            raise
        self.close()

    def _sequential(self) -> bool:
        """Whether the video can only be read from its start, so that a reader is worth keeping."""
        return len(self.video.key_frames()) == 1

    def _keep(self, frame: Frame) -> None:
        self._cache[frame.number] = frame
        if len(self._cache) > self._room:
            self._cache.popitem(last=False)


def jpeg(image: Image) -> bytes:
    """A BGR image as the page receives it."""
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
