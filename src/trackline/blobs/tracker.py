"""`BlobTracker`: one ellipse per object, followed from frame to frame through blobs that merge and split."""

import math

import numpy as np

from trackline.blobs.assign_pixels import MAX_SPLIT, assign_pixels
from trackline.blobs.association import list_candidates, predict
from trackline.blobs.crops import CROP, cut_crops
from trackline.blobs.split_em import PART
from trackline.blobs.update import mask_tracks, update_tracks
from trackline.core.assignment import NODE, PAIR, assign
from trackline.core.compiler.jit import kernel
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps
from trackline.detect.background.components import MOMENTS
from trackline.detect.background.mog import MixtureOfGaussians
from trackline.detect.background.sizes import Sizes
from trackline.types import Image, Records, Size


def _fields(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


ELLIPSE_TRACK = np.dtype(
    [
        *MOMENTS,  # of this frame's pixels
        *_fields("f8", "x y vx vy angle"),  # predicted, then corrected; velocity per second
        *_fields("f8", "along across"),  # the prediction's standard deviations, on the body's axes
        *_fields("f8", "mean_area major minor grey strength"),  # running means over the frames alone
        *_fields("f8", "birth_x birth_y birth_time birth_area travel"),  # travel: farthest from birth, in body sizes
        *_fields("f8", "seen_x seen_y seen_time"),
        *_fields("f8", "seconds_alone seconds_unsupported"),  # unsupported: in a blob too small to include it
        *_fields("i8", "serial id arena hits misses"),  # id is 0 until it is confirmed
        *_fields("i8", "blob next"),  # this frame's blob and the next member of it, or -1
        *_fields("?", "initial shared fragmented released at_border gone"),
    ],
    align=True,
)
"""One track, called `body` in the kernels. An `initial` track was there in the first frame."""

TRACKER_STATE = np.dtype(
    [
        *_fields("f8", "cell width height time step max_speed"),
        *_fields("f8", "mean_area smallest largest major minor strength middle perspective"),  # as in `Sizes`
        *_fields("f8", "along across mass_error grey_error"),  # running scales of the prediction errors
        *_fields("f8", "step_products step_squares"),  # running means whose ratio is the `persistence`
        *_fields("i8", "count size serials ids frames missing"),  # count is 0 if unknown
        *_fields("?", "opening measured"),
    ],
    align=True,
)
"""What all tracks share. `size` is their number, and `missing` is how many of `count` objects have no track."""

ROW = np.dtype(
    [
        ("box", "f8", 4),
        *_fields("f4", "score belief area angle grey"),
        ("crop", "i1", CROP),
        *_fields("i4", "frame serial id arena"),
        ("shared", "?"),
    ],
    align=True,
)
"""One track in one frame."""


class BlobTracker:
    """Tracks objects as ellipses. Unlike the box tracker, it lets several tracks share one detection (a blob).

    Parameters
    ----------
    size
        Width and height of the video, in pixels.
    count
        The number of objects, if known.
    max_speed
        Pixels per second that no object exceeds, if known.
    """

    def __init__(self, size: Size, count: int | None, max_speed: float | None) -> None:
        self.states = np.zeros(1, TRACKER_STATE)
        self._set(width=size[0], height=size[1], count=count or 0, missing=count or 0, max_speed=max_speed or math.inf)
        self._set(along=0.15, across=0.12, mass_error=0.12, grey_error=5.0, step_products=1e-3, step_squares=1e-3)
        self._bodies, self._size = np.zeros(0, ELLIPSE_TRACK), self.states["size"]
        self._reserve(16)

    def set_sizes(self, sizes: Sizes, cell: int, *, new_view: bool, complete: bool) -> None:
        """Take the calibrated sizes. If the background is `complete`, the next blobs are confirmed at once."""
        self._set(**vars(sizes), cell=cell, opening=complete)
        if new_view:
            self._set(size=0, missing=self.states["count"][0])

    def update(
        self, blobs: Records, pixels: Records, picture: Image, mixture: MixtureOfGaussians, time: float, step: float
    ) -> Records:
        """Predict, associate, measure and update. Returns one `ROW` record per track seen.

        Parameters
        ----------
        blobs, pixels
            The `BLOB` and `PIXEL` records of this frame's `picture`.
        mixture
            Its `no_update_mask` is set to 1 where the background must not learn.
        time, step
            The time of this frame and the time since the last, in seconds.
        """
        if (needed := int(self._size[0]) + len(blobs) + MAX_SPLIT) > len(self._bodies):
            self._reserve(2 * needed)
        tracks = self.states, self._bodies, self._parts, self._rows
        count = _update(*tracks, blobs, pixels, picture, mixture.background, mixture.no_update_mask, time, step)
        return self._row_bytes[:count].copy().view(ROW)  # NumPy would copy records field by field

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            self.states[name] = value

    def _reserve(self, room: int) -> None:
        self._bodies = np.concatenate(
            [self._bodies, np.zeros(room - len(self._bodies), ELLIPSE_TRACK)], dtype=ELLIPSE_TRACK
        )
        self._rows, self._parts = np.zeros(room, ROW), np.zeros(room, PART)
        self._row_bytes = self._rows.view(f"V{ROW.itemsize}")


@kernel
def _update(
    states: Records,
    bodies: Records,
    parts: Records,
    rows: Records,
    blobs: Records,
    pixels: Records,
    picture: Image,
    background: Image,
    no_update_mask: Image,
    time: float,
    step: float,
) -> int:
    state = states[0]
    state.time, state.step = time, step
    mask_tracks(state, bodies, no_update_mask, 0)
    reach, extents = np.empty((state.size, 4)), np.empty((len(blobs), 4))
    predict(state, bodies, reach, blobs, extents)
    near, pairs = np.empty(4 * len(bodies), PAIR), np.empty(4 * len(bodies), PAIR)
    space = np.empty(SPACE_PER_ITEM * (len(bodies) + 1), np.int64)
    overlaps = find_overlaps(reach, extents, near, space)
    while overlaps >= len(near):
        near = np.empty(2 * overlaps, PAIR)
        overlaps = find_overlaps(reach, extents, near, space)
    candidates = list_candidates(state, bodies, blobs, pixels, near[:overlaps], pairs)
    if candidates >= len(pairs):
        pairs = np.empty(candidates + 1, PAIR)
        list_candidates(state, bodies, blobs, pixels, near[:overlaps], pairs)
    assign(pairs, candidates, np.empty(max(state.size, overlaps), NODE))
    assign_pixels(state, bodies, blobs, pixels, near[:overlaps], pairs[:candidates], parts)
    count = update_tracks(state, bodies, blobs, rows, no_update_mask)
    cut_crops(state, rows[:count], picture, background)
    return count
