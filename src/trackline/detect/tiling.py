"""Run a detector over tiles of a picture at several scales, to find objects far smaller or larger than it knows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from trackline.detect.neural.preprocess import resize
from trackline.detect.nms import nms
from trackline.detect.views import as_table, transform_rows
from trackline.types import Floats, Image

_CUT = 2.0
"""Pixels. A box that ends this near a seam is taken to be part of something larger."""


@dataclass(frozen=True, kw_only=True)
class Tiled:
    """A detector that looks at a picture at full size, then ever smaller."""

    look: Callable[[Image], Any]
    """The detector for one tile."""
    tile: int
    """The longest side of a tile, in pixels."""
    seam: int
    """Pixels that neighbouring tiles share. Anything larger may be cut, and is left to the next scale."""
    step: float
    """How many times smaller each scale is than the one before."""
    coarsest: int
    """The last scale is the first whose longer side is at most this."""
    overlap: float
    """The IoU above which the weaker of two boxes is dropped."""

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(getattr(self.look, "class_names", ()))

    def __call__(self, image: Image) -> Floats:
        height, width = image.shape[:2]
        found = [*self._tiles(image)]
        while (side := max(image.shape[:2])) > self.coarsest:
            shrink = min(self.step, max(side / self.coarsest, self.step / 2))
            image = resize(image, (max(int(image.shape[1] / shrink), 1), max(int(image.shape[0] / shrink), 1)))
            scale = np.diag([width / image.shape[1], height / image.shape[0]])
            found += [transform_rows(rows, scale, np.zeros(2)) for rows in self._tiles(image)]
        return found[0] if len(found) == 1 else nms(np.vstack(found), self.overlap)

    def _tiles(self, image: Image) -> Iterator[Floats]:
        height, width = image.shape[:2]
        if max(height, width) <= self.tile:
            yield as_table(self.look(image))
            return
        for top, bottom in self._spans(height):
            for left, right in self._spans(width):
                rows = transform_rows(self.look(image[top:bottom, left:right]), np.eye(2), np.array([left, top]))
                cut = ((left > 0) & (rows[:, 0] < left + _CUT)) | ((right < width) & (rows[:, 2] > right - _CUT))
                cut |= ((top > 0) & (rows[:, 1] < top + _CUT)) | ((bottom < height) & (rows[:, 3] > bottom - _CUT))
                yield rows[~cut]

    def _spans(self, length: int) -> list[tuple[int, int]]:
        """The fewest equal stretches of at most `tile` pixels that cover `length` and share `seam`."""
        count = max(-(-(length - self.seam) // (self.tile - self.seam)), 1)
        size = -(-(length + (count - 1) * self.seam) // count)
        return [(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int).tolist()]
