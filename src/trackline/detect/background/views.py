"""Small grey pictures from a recording, sorted into the views of the camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from trackline.detect.background.initial import sort_pixels
from trackline.detect.background.stabilise import Steadier
from trackline.indexing import snap
from trackline.types import Image, Size

SAMPLES = 32
_WIDEST_GAP = 64  # frames between a stream's samples
_MOST_PIXELS = 2_200_000  # in a surveyed picture


@dataclass(frozen=True)
class Sample:
    """One frame's brightness, shrunk for a survey."""

    number: int
    picture: Image


def survey_cell(size: Size, body_size: float | None) -> int:
    """By how much to shrink pictures for a survey: as little as memory allows, since the animals may be tiny."""
    cell = 1
    while size[0] * size[1] > _MOST_PIXELS * cell * cell * (1 if cell == 1 else 2):
        cell *= 2
    while cell > 1 and body_size is not None and body_size < 6 * cell:
        cell //= 2
    return cell


def shrink(picture: Image, cell: int) -> Image:
    """A contiguous picture with the mean of each `cell` x `cell` block, where `cell` is a power of two."""
    if cell == 1:
        return np.array(picture, order="C")
    while cell > 1:  # OpenCV has a quick path for halving
        height, width = picture.shape[0] // 2, picture.shape[1] // 2
        halved = cv2.resize(picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        picture, cell = cast(Image, halved), cell // 2
    return picture


def spread_numbers(start: int, end: int, keys: Sequence[int] = ()) -> list[int]:
    """The frames to survey, from first to last. A key frame, which is quick to reach, stands in for those near it."""
    numbers = np.unique(np.linspace(start, end, SAMPLES).round().astype(np.int64))
    near = np.array([key for key in keys if start <= key <= end])
    if len(near) > 1:
        numbers[1:-1] = snap(numbers[1:-1], near, (end - start) / SAMPLES / 2)
    return np.unique(numbers).tolist()  # type: ignore[no-any-return]


def sort_into_views(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Runs of samples that show one scene, steadied to one another. One or two misfits are passed over."""
    views, first = [], 0
    while first < len(samples):
        # The median has fewer animals in it than any one sample.
        opening = sort_pixels([sample.picture for sample in samples[first : first + 5]])
        view, steadier, last = [], Steadier(opening[len(opening) // 2], 6.0), first
        for index in range(first, len(samples)):
            if index > last + 3:
                break
            if (steadied := steadier.steady(samples[index].picture)) is not None:
                view.append(Sample(samples[index].number, steadied))
                last = index
        if len(view) >= min(3, len(samples)):
            views.append(view)
        first = last + 1
    return views


class Reservoir:
    """Samples spread over all that a stream has shown so far, and when a new survey of them is due."""

    def __init__(self, first_survey: int) -> None:
        self.samples: list[Sample] = []
        self._seen, self._gap, self._due = 0, 1, first_survey

    def add(self, number: int, grey: Image, cell: int) -> bool:
        """Offer the next frame. Returns whether a survey is due, as it is each time the stream's age doubles."""
        if self._seen % self._gap == 0:
            self.samples.append(Sample(number, shrink(grey, cell)))
        if len(self.samples) > SAMPLES and self._gap < _WIDEST_GAP:
            self.samples, self._gap = self.samples[::2], 2 * self._gap
        del self.samples[:-SAMPLES]
        self._seen += 1
        if self._seen < self._due:
            return False
        self._due += min(self._seen, SAMPLES * _WIDEST_GAP // 2)
        return True

    @property
    def full(self) -> bool:
        """Whether the samples span as long as they ever will."""
        return self._seen >= SAMPLES * _WIDEST_GAP
