"""Embed only the detections whose look a tracker needs."""

import numpy as np
from numpy.typing import ArrayLike

from trackline.appearance import Embedder
from trackline.core.table_matching import overlapping_pairs
from trackline.types import Float32s, Image

_SAME_OBJECT = 0.5
"""The IoU with a box of the previous frame above which a lone detection is taken to continue it."""


class SelectiveEmbedder:
    """Wraps a costly embedder for one video, whose frames it must get in order.

    A detection that touches no other, and plainly continues one box of the previous frame, is embedded only once in
    `every` frames. In between its vector is zero, so motion decides its match.
    """

    def __init__(self, embedder: Embedder, every: int = 4) -> None:
        self._embedder, self._every = embedder, every
        self._boxes, self._waited = np.zeros((0, 4)), np.zeros(0, np.int64)

    def __call__(self, image: Image, boxes: ArrayLike) -> Float32s:
        corners = np.nan_to_num(np.asarray(boxes, np.float64).reshape(-1, 4), nan=0, posinf=0, neginf=0)
        both, count = np.vstack([corners, self._boxes]), len(corners)
        pairs = overlapping_pairs(np.zeros(count, np.int64), corners, np.zeros(len(both), np.int64), both)
        # A lone box touches two of them: itself, and its own past.
        lone = np.bincount(pairs["row"], minlength=count) == 2
        plain = pairs[lone[pairs["row"]] & (pairs["column"] >= count) & (pairs["gain"] > _SAME_OBJECT)]
        waited = np.zeros(count, np.int64)
        waited[plain["row"]] = (self._waited[plain["column"] - count] + 1) % self._every
        self._boxes, self._waited = corners, waited
        needed = np.asarray(self._embedder(image, corners[waited == 0]))
        out = np.zeros((count, needed.shape[1]), np.float32)
        out[waited == 0] = needed
        return out
