"""Finds a clock that the camera has burnt into the picture, whose digits would pass for small objects."""

from collections.abc import Iterator, Sequence
from functools import reduce

import cv2
import numpy as np

from trackline.types import Bools, Floats, Image

_MARGIN = 0.15  # of the picture's height, at the top and at the bottom
_INK, _CONTRAST = 190, 40  # grey levels: the least of white text, and its least lead over the ground
_LEAST_STROKES = 8  # that never change, across the middle of a line


def find_clocks(pictures: Sequence[Image]) -> Floats:
    """(N, 4) boxes round the lines of white or black text that change, near the top or the bottom of the pictures."""
    height, boxes = len(pictures[0]), []
    rows = max(round(_MARGIN * height), 1)
    for top in (0, height - rows):
        least, most = (reduce(each, (p[top : top + rows] for p in pictures)) for each in (np.minimum, np.maximum))
        for always, ever in ((least, most), (~most, ~least)):
            if (steady := _ink(always)).any():
                boxes += [np.add(box, (0, top, 0, top)) for box in _changing_text(steady, _ink(ever))]
    return np.reshape(boxes, (-1, 4))


def _ink(band: Image) -> Bools:
    """The thin white strokes."""
    width = max(len(band) // 4, 5) | 1
    return np.asarray((band > _INK) & (cv2.morphologyEx(band, cv2.MORPH_TOPHAT, np.ones((width, width))) > _CONTRAST))


def _changing_text(always: Bools, ever: Bools) -> Iterator[tuple[int, int, int, int]]:
    """The lines of steady strokes in or beside which others come and go, but never leave their rows."""
    changing = ever & (cv2.dilate(always.view(np.uint8), np.ones((3, 3))) == 0)
    joined = cv2.morphologyEx(always.view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, len(always) // 3 | 1)))
    for x, y, width, height, _ in cv2.connectedComponentsWithStats(joined)[2][1:].tolist():
        strokes = np.count_nonzero(np.diff(always[y + height // 2, x : x + width], prepend=False)) / 2
        if height < 6 or strokes < _LEAST_STROKES or not 0.5 < strokes * height / width < 6:
            continue
        line, around = (slice(max(y - more, 0), y + height + more) for more in (2, 2 + height // 2))
        words = cv2.dilate(ever[line].view(np.uint8).max(axis=0, keepdims=True), np.ones((1, height | 1)))
        labels = cv2.connectedComponents(words)[1][0]
        whole = np.flatnonzero(np.isin(labels, labels[x : x + width]) & (labels > 0))
        columns = whole[changing[line].sum(axis=0)[whole] > height / 4]
        inside, near = (np.count_nonzero(changing[part][:, columns]) for part in (line, around))
        if inside > 0.9 * near:
            yield whole[0], line.start, whole[-1] + 1, line.stop
