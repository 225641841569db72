"""From timestamps to frame intervals."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from trackline.errors import InputError

_WINDOW, _OPENING = 9, 3  # intervals
_SLOWEST = 8.0  # seconds between frames; in milliseconds, that is 125 frames a second
_ROUNDING = 0.0015  # seconds: timestamps are often kept in whole milliseconds
_LONGEST = 1e9  # frames


class Clock(NamedTuple):
    """The time of the last frame, and the frame rate."""

    fps: float
    fixed: bool
    """Whether the user gave the rate. If not, it follows the median of the recent intervals."""
    time: float | None = None
    intervals: Sequence[float] = ()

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
        if seconds > 0 and (not self.fixed or len(intervals) < _OPENING):
            intervals = [*intervals[1 - _WINDOW :], seconds]
            usual = sorted(intervals)[(len(intervals) - 1) // 2]
            if len(intervals) == _OPENING and usual > (100 / fps if self.fixed else _SLOWEST):
                warnings.warn(
                    f"time is in seconds, and frames come {usual:g} apart: is it in milliseconds?", stacklevel=3
                )
            if not self.fixed and abs(usual - 1 / fps) > 0.05 * usual:
                fps = 1 / usual
        return Clock(fps, self.fixed, now, intervals), frame_intervals(min(seconds, _LONGEST / fps), fps)


def frame_intervals(seconds: Any, fps: float) -> Any:
    """Seconds, one number or an array, in frames. A number that is whole but for rounding is made whole."""
    frames = seconds * fps
    whole = (frames + 0.5) // 1
    steady = (abs(frames - whole) <= min(_ROUNDING * fps, 0.25)) & (whole > 0)
    return whole * steady + frames * (1 - steady)
