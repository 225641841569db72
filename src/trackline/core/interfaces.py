"""The two interfaces through which an algorithm plugs into the loop.

A part is a `NamedTuple` of arrays whose methods are written for Numba. The loop is compiled once per pair of part
types, with the methods called directly, so a run compiles only what it uses. A method may not allocate.

Field names say how the tracker looks after each array:

- ``per_track...``: a row per track, at ``track.slot``. It grows with the tracks and is saved.
- ``memory...``: other state that changes. It is saved.
- ``per_detection...``, ``per_pair...``: scratch that grows with the frame.
- anything else: constants, or scratch of fixed size.

Parts are built with no rows in the arrays that grow. Two parts may share an array. A part may hold other named tuples,
such as a part that it builds on; saved arrays then need distinct names throughout.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol

from numba import types
from numba.extending import overload_method

from trackline.core.compiler.jit import ROUTINE_OPTIONS
from trackline.core.scene import Scene
from trackline.types import Affine, Box, Record


class Motion(Protocol):
    """Estimates where a track is. Its methods keep the track's box, velocity and variances current."""

    def start(self, track: Record, fps: float) -> None:
        """Begin at the track's box."""

    def predict(self, track: Record, frames: float, fps: float) -> None:
        """Move on by a number of frame intervals, which need not be whole."""

    def warp(self, track: Record, affine: Affine) -> None:
        """Follow the camera's motion. The loop moves the track's own box."""

    def correct(self, track: Record, box: Box, fps: float) -> None:
        """Take in a detection. The track's counters and last box are still those from before it."""


class Matcher(Protocol):
    """Decides what each candidate pair is worth."""

    def reach(self, track: Record) -> Box:
        """The area that a detection must touch to be a candidate for this track."""

    def offer(self, scene: Scene) -> int:
        """Turn the scene's pairs into offers and return their number. It may clear a detection's `may_start`."""

    def review(self, scene: Scene) -> None:
        """Learn from the frame, after tracks are corrected and started (these have age 0) and before any is reported.

        Counters and last boxes are still those from before this frame's match. It may set a track's `belief`, or
        its status to `DELETED`.
        """


def _expose(declared: Callable[..., Any]) -> None:
    """Let kernels call the method of this name on any named tuple that has one."""

    @wraps(declared)
    def implementation(part: Any, *arguments: Any) -> Any:
        return getattr(part.instance_class, declared.__name__, None)

    overload_method(types.BaseNamedTuple, declared.__name__, strict=False, jit_options=ROUTINE_OPTIONS)(implementation)


for _method in (
    Motion.start,
    Motion.predict,
    Motion.warp,
    Motion.correct,
    Matcher.reach,
    Matcher.offer,
    Matcher.review,
):
    _expose(_method)
