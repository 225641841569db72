"""Embed only the detections whose look a tracker needs."""

import numpy as np
from numpy.typing import ArrayLike

from trackline.appearance.choose import Embedder
from trackline.core.arrays import Flags, Floats, Image, Ints, Records, Singles
from trackline.core.assignment import PAIR
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps
from trackline.core.geometry import box_at, iou
from trackline.core.jit import lean_kernel

_SAME_OBJECT = 0.5
"""The IoU with a box of the previous frame above which a lone detection is taken to continue it."""


class SparingEmbedder:
    """Wraps a costly embedder for one video, whose frames it must get in order.

    A detection that touches no other, and plainly continues one box of the previous frame, is embedded only once in
    `every` frames. In between its vector is zero, so motion decides its match.
    """

    def __init__(self, embedder: Embedder, every: int = 4) -> None:
        self._embedder, self._every = embedder, every
        self._boxes, self._waited = np.zeros((0, 4)), np.zeros(0, np.int64)
        self._pairs = np.zeros(64, PAIR)

    def __call__(self, image: Image, boxes: ArrayLike) -> Singles:
        corners = np.nan_to_num(np.asarray(boxes, np.float64).reshape(-1, 4), nan=0, posinf=0, neginf=0)
        both = np.vstack([corners, self._boxes])
        space = np.empty(SPACE_PER_ITEM * (len(both) + 1), np.int64)
        while (count := find_overlaps(both[: len(corners)], both, self._pairs, space)) >= len(self._pairs):
            self._pairs = np.zeros(2 * count, PAIR)
        waited, contested = np.zeros(len(corners), np.int64), np.zeros(len(corners), np.bool_)
        _follow(both, self._pairs, count, self._waited, waited, contested)
        waited[contested | (waited >= self._every)] = 0
        self._boxes, self._waited = corners, waited
        needed = np.asarray(self._embedder(image, corners[waited == 0]))
        out = np.zeros((len(corners), needed.shape[1]), np.float32)
        out[waited == 0] = needed
        return out


@lean_kernel
def _follow(boxes: Floats, pairs: Records, count: int, before: Ints, waited: Ints, contested: Flags) -> None:
    """`boxes` holds this frame's, then the previous frame's, which had waited `before` frames for an embedding."""
    for k in range(count):
        row, other = pairs[k].row, pairs[k].column - len(waited)
        if other >= 0 and waited[row] == 0 and iou(box_at(boxes, row), box_at(boxes, pairs[k].column)) > _SAME_OBJECT:
            waited[row] = before[other] + 1
        elif pairs[k].column != row:
            contested[row] = True
