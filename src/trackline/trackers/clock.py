"""From timestamps to frame intervals."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trackline.errors import InputError
from trackline.types import Floats, Ints

_WINDOW, _OPENING = 9, 3  # intervals
_SLOWEST = 8.0  # seconds between frames; in milliseconds, that is 125 frames a second
_ROUNDING = 0.0015  # seconds: timestamps are often kept in whole milliseconds
_LONGEST = 1e9  # frames
_BUNCHED = 0.15  # a frame that comes within this share of the usual interval was held up with the one before
_LONGEST_BUNCH = 64  # frames; after so many close ones, the camera is taken to be that fast


class Clock(NamedTuple):
    """The time of the last frame, and the frame rate.

    A buffered camera hands over frames in bunches, and a coarse clock gives several the same time. Each frame of such
    a bunch counts as one interval, and the long pause before the next bunch is shortened to match.
    """

    fps: float
    fixed: bool
    """Whether the user gave the rate. If not, it follows the median of the recent intervals."""
    time: float | None = None
    intervals: Sequence[float] = ()
    bunched: int = 0
    """The frames since the last pause that came with almost no interval."""

    def tick(self, time: Any) -> tuple["Clock", float]:
        """The clock at the next frame, and the frame intervals that have passed. No `time` means one."""
        if time is None:
            return (self if self.time is None else self._replace(time=self.time + 1 / self.fps)), 1.0
        try:
            now = float(time)
        except (TypeError, ValueError):
            now = math.nan
        if not math.isfinite(now):
            raise InputError(f"time must be a number of seconds, not {time!r}")
        if self.time is None:
            return Clock(self.fps, self.fixed, now), 1.0
        if now < self.time:
            raise InputError(f"time went back from {self.time} to {now}: pass frames in order, or call reset()")
        seconds, fps, intervals = now - self.time, self.fps, self.intervals
        if seconds * fps < _BUNCHED and (self.bunched < _LONGEST_BUNCH or not seconds):
            return Clock(fps, self.fixed, now, intervals, self.bunched + 1), 1.0
        fast = seconds * fps < _BUNCHED
        bunch = 1 if fast else self.bunched + 1
        if not self.fixed or len(intervals) < _OPENING:
            intervals = [*intervals[1 - _WINDOW :], seconds / bunch]
            usual = sorted(intervals)[(len(intervals) - 1) // 2]
            if len(intervals) == _OPENING and usual > (100 / fps if self.fixed else _SLOWEST):
                warnings.warn(
                    f"time is in seconds, and frames come {usual:g} apart: is it in milliseconds?", stacklevel=3
                )
            if not self.fixed and abs(usual - 1 / fps) > 0.05 * usual:
                fps = 1 / usual
        frames = frame_intervals(min(seconds, _LONGEST / fps), fps)
        if bunch > 1:
            frames = frames - self.bunched if frames > 0.5 + (1 + _BUNCHED) * bunch and self.intervals else 1.0
        return Clock(fps, self.fixed, now, intervals, self.bunched * fast), frames


def unbunched(times: Floats, frames: Ints) -> Floats:
    """The `times` of rising `frames`, with those that come in bunches spread evenly between the bunches' starts."""
    periods = np.diff(times) / np.diff(frames)
    if len(periods) < 2 or times[-1] <= times[0]:
        return times
    pause = periods > _BUNCHED * (times[-1] - times[0]) / (frames[-1] - frames[0])
    starts = np.flatnonzero(np.append(True, pause))
    if len(starts) < 3 or len(periods) > _LONGEST_BUNCH * len(starts) or pause.all():
        return times
    period = np.median(np.diff(times[starts]) / np.diff(frames[starts]))
    beyond: Floats = np.maximum(frames - frames[starts[-1]], 0) * period
    return np.interp(frames, frames[starts], times[starts]) + beyond


def frame_intervals(seconds: Any, fps: float) -> Any:
    """Seconds, one number or an array, in frames. A number that is whole but for rounding is made whole."""
    frames = seconds * fps
    whole = (frames + 0.5) // 1
    steady = (abs(frames - whole) <= min(_ROUNDING * fps, 0.25)) & (whole > 0)
    return whole * steady + frames * (1 - steady)
