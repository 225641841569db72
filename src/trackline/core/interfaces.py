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

from typing import Protocol

from trackline.core.compiler.jit import expose_methods
from trackline.core.scene import Scene
from trackline.types import Affine, Box, Record


class Motion(Protocol):
    """Estimates where a track is. Its methods keep the track's box, velocity and variances current."""

    def start(self, track: Record, fps: float) -> None:
        """Initialise the state from the track's box."""

    def predict(self, track: Record, frames: float, fps: float) -> None:
        """Move on by a number of frame intervals, which need not be whole."""

    def warp(self, track: Record, affine: Affine) -> None:
        """Apply the camera's motion (GMC) to the state. The loop moves the track's own box."""

    def correct(self, track: Record, box: Box, fps: float) -> None:
        """The measurement update. The track's counters and last box do not include this detection yet."""


class Matcher(Protocol):
    """Gates and scores the pairs of a track and a detection."""

    def reach(self, track: Record) -> Box:
        """The gate: the box that a detection must touch to be a candidate for this track."""

    def offer(self, scene: Scene) -> int:
        """The association cost: turn the scene's pairs into offers with `set_offer`, and return how many there are.

        It may clear a detection's `may_start`.
        """

    def review(self, scene: Scene) -> None:
        """The post-update hook: it runs after tracks are corrected and started (at age 0), and before ids are given.

        Counters and last boxes are still those from before this frame's match. It may set a track's `belief`, or
        its status to `DELETED`.
        """


expose_methods(Motion)
expose_methods(Matcher, stages=("offer", "review"))
