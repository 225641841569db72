"""Groups samples into views: stretches in which the camera is fixed."""

import math
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from trackline.detect.background.initial import Quartiles, edge_strength
from trackline.detect.background.sampling import SAMPLES, Sample, SampledVideo, shrink
from trackline.detect.background.stabilise import DIFFERENT, Stabiliser
from trackline.types import Float32s

_LEAST_VIEW = 1.0  # seconds


def lasting_views(sampled: SampledVideo, fps: float) -> list[list[Sample]]:
    """The views of a file. There are none if the camera mostly moves."""
    # From a moving camera, samples that are close in time look alike too, but never for long.
    least = min(_LEAST_VIEW * fps, (sampled.end - sampled.start) / 3)
    views = [view for view in sort_into_views(sampled.samples) if view[-1].number - view[0].number >= least]
    return views if 2 * sum(map(len, views)) >= len(sampled.samples) else []


def resampled(view: list[Sample], sampled: SampledVideo) -> list[Sample]:
    """The view, sampled more closely if it is short."""
    if len(view) >= min(SAMPLES // 2, view[-1].number - view[0].number):
        return view
    return max([view, *sort_into_views(sampled.between(view[0].number, view[-1].number))], key=len)


def sort_into_views(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Runs of samples that show one scene, stabilised to one another. One or two misfits are passed over."""
    views, first = [], 0
    while first < len(samples):
        # The median has fewer objects in it than any one sample.
        opening = Quartiles.of([sample.picture for sample in samples[first : first + 5]]).median
        view, stabiliser, last = [], Stabiliser(opening, 6.0), first
        for index in range(first, len(samples)):
            if index > last + 3:
                break
            if (stabilised := stabiliser.stabilise(samples[index].picture)) is not None:
                view.append(
                    Sample(samples[index].number, stabilised, stabiliser.stabilise_colour(samples[index].chroma))
                )
                last = index
        if len(view) >= min(3, len(samples)):
            views.append(view)
        first = last + 1
    return views if [len(view) for view in views] == [len(samples)] or not _is_swarm(samples) else [list(samples)]


def _is_swarm(samples: Sequence[Sample]) -> bool:
    """Whether the samples show many small objects on a fixed, plain ground.

    Slow ones are in the median too, so their movement looks like the camera's. But the darkest or the brightest value
    of each pixel gives the bare ground: a picture that agrees with most of every sample, and has few of their edges.
    """
    pictures = np.array([shrink(sample.picture, 1 + (sample.picture.size > 500_000)) for sample in samples])
    for ground in (pictures.min(axis=0), pictures.max(axis=0)):
        covered = max(np.mean(cv2.absdiff(picture, ground) > 2 * DIFFERENT) for picture in pictures)
        edges = [np.count_nonzero(edge_strength(picture) > 2 * DIFFERENT) for picture in (ground, *pictures)]
        if covered < 0.25 and edges[0] < 0.4 * min(edges[1:]):
            return True
    return False


def find_slide(view: Sequence[Sample]) -> tuple[int, int, float] | None:
    """Two frames between which the ground has slid under the camera, and by how many of the samples' pixels.

    A microscope's stage may show only faint dust, which gives the stabiliser no landmark. So this cross-correlates
    the faint texture of the samples, without their distinct objects.
    """
    factor = max(1.0, max(view[0].picture.shape) / 128)
    halved = 1 << int(math.log2(factor))

    def texture(sample: Sample) -> Float32s:
        small = cv2.resize(shrink(sample.picture, halved), None, None, halved / factor, halved / factor, cv2.INTER_AREA)
        detail = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1) - cv2.medianBlur(small, 21)
        detail *= cv2.dilate((np.abs(detail) > DIFFERENT).view(np.uint8), np.ones((9, 9), np.uint8)) == 0
        return np.asarray(detail, np.float32)

    if min(view[0].picture.shape) < 32 * factor:
        return None
    first = texture(view[0])
    dy, dx = (side // 6 for side in first.shape)
    for before, sample in pairwise(view):
        if np.count_nonzero((later := texture(sample)) * first) < 0.3 * first.size:  # too little bare ground
            continue
        match = cv2.matchTemplate(later, first[dy:-dy, dx:-dx], cv2.TM_CCOEFF_NORMED)
        _, best, _, (x, y) = cv2.minMaxLoc(match)
        if best > max(0.4, match[dy, dx] + 0.2) and (shift := math.hypot(x - dx, y - dy)) > 2:
            return before.number, sample.number, shift * factor
    return None
