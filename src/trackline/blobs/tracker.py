"""From each frame's blobs to one ellipse per animal."""

import math

import numpy as np

from trackline.blobs.assign_pixels import MOST_AFRESH, measure
from trackline.blobs.association import offer_places, predict
from trackline.blobs.lifecycle import conclude
from trackline.blobs.split_em import PART
from trackline.blobs.state import BODY, HERD, ROW
from trackline.core.assignment import NODE, PAIR, assign
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps
from trackline.detect.background.sizes import Sizes
from trackline.types import Image, Records, Size


class Herd:
    """The bodies in view. It follows each from frame to frame, because only a prediction can divide a merged blob."""

    def __init__(self, size: Size, count: int | None, max_speed: float | None) -> None:
        self._herds = np.zeros(1, HERD)
        self._set(width=size[0], height=size[1], count=count or 0, missing=count or 0, max_speed=max_speed or math.inf)
        self._set(along=0.15, across=0.12, mass_error=0.12, grey_error=5.0, drift=(0.1, 0.1, 6.0, 0.2, 0.2))
        self._bodies, self._near, self._offers = np.zeros(0, BODY), np.zeros(64, PAIR), np.zeros(64, PAIR)
        self._reserve(16)

    def expect(self, sizes: Sizes, cell: int, *, new_view: bool, complete: bool) -> None:
        """Take a survey's sizes. With a `complete` background, what the next frame shows needs no trial period."""
        self._set(**vars(sizes), cell=cell, opening=complete)
        if new_view:
            self._set(size=0, missing=self._herds["count"][0])

    def update(self, blobs: Records, pixels: Records, shelter: Image, time: float, step: float) -> Records:
        """The `ROW`s of the bodies in a frame at `time`, `step` seconds after the last. Paints the `shelter`."""
        herds, herd = self._herds, self._herds[0]
        herd["time"], herd["step"] = time, step
        size = int(herd["size"])
        if (needed := size + len(blobs) + MOST_AFRESH) > len(self._bodies):
            self._reserve(2 * needed)
        bodies, reach, extents = self._bodies, self._reach[:size], self._extents[: len(blobs)]
        predict(herds, bodies, reach, blobs, extents)
        while (pairs := find_overlaps(reach, extents, self._near, self._space)) >= len(self._near):
            self._near = np.zeros(2 * pairs, PAIR)
        near = self._near[:pairs]
        while (offers := offer_places(herds, bodies, blobs, pixels, near, self._offers)) >= len(self._offers):
            self._offers = np.zeros(2 * offers, PAIR)
        assign(self._offers, offers, np.empty(max(size, pairs), NODE))
        measure(herds, bodies, blobs, pixels, near, self._offers[:offers], self._parts)
        return self._rows[: conclude(herds, bodies, blobs, self._rows, shelter)].copy()

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            self._herds[name] = value

    def _reserve(self, room: int) -> None:
        self._bodies = np.concatenate([self._bodies, np.zeros(room - len(self._bodies), BODY)], dtype=BODY)
        self._rows, self._parts = np.zeros(room, ROW), np.zeros(room, PART)
        self._reach, self._extents = np.zeros((room, 4)), np.zeros((room, 4))
        self._space = np.zeros(SPACE_PER_ITEM * (room + 1), np.int64)
