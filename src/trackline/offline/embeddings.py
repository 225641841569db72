"""A sequence's embeddings as short vectors, and the distance between the mean embeddings of two stretches of rows."""

from typing import Any, NamedTuple

import numpy as np

from trackline.appearance.choose import read_embeddings
from trackline.core.compiler.jit import lean_kernel
from trackline.core.embeddings import blend, clear, dot, unit_scale
from trackline.errors import InputError
from trackline.io.inputs import as_embeddings
from trackline.io.kinds import is_path
from trackline.io.results import numbers
from trackline.tables import Tracks
from trackline.tracklets import Tracklets
from trackline.types import Bools, Float32s, Floats, Ints

_WIDTH, _FITTED_ROWS = 32, 5000
"""Embeddings are reduced to so many principal components (PCA), which are found from so many rows."""
_BATCH = 1 << 14


def embeddings_for(tracks: Tracks, embeddings: Any) -> Float32s | None:
    """The given embeddings, checked to have a vector for every `row` of the tracks; or else their evidence's."""
    if embeddings is None:
        return tracks.evidence.embeddings if tracks.evidence else None
    if is_path(embeddings):
        embeddings = read_embeddings(embeddings)
    array = numbers(embeddings, "embeddings", np.float32)
    needed = len(tracks.evidence.detections) if tracks.evidence else int(tracks.row.max(initial=-1)) + 1
    if not needed:
        raise InputError("the tracks have no row numbers to match the embeddings to: refine the tracker's own output")
    # A file of tracks does not tell how many detections came after the last one that it uses.
    return as_embeddings(array, needed if tracks.evidence or array.ndim != 2 else max(needed, len(array)), 0)


def reduce_dimensions(embeddings: Float32s, row: Ints) -> tuple[Float32s, Bools]:
    """Each `row`'s embedding, less their mean and along their principal axes; and whether it has a usable one."""
    batches = np.split(row, range(_BATCH, len(row), _BATCH))
    known = np.concatenate([_units(embeddings, part).any(axis=1) for part in batches])
    if not known.any():
        return np.zeros((len(row), 1), np.float32), known
    sample = _units(embeddings, np.random.default_rng(0).permutation(row[known])[:_FITTED_ROWS])
    mean = sample.mean(axis=0)
    axes = np.linalg.eigh((sample - mean).T @ (sample - mean))[1][:, -_WIDTH:]
    return np.concatenate([(_units(embeddings, part) - mean) @ axes for part in batches]), known


class Comparison(NamedTuple):
    """K pairs of runs of rows."""

    distance: Floats
    """(K,) the log cosine distance between their mean embeddings."""
    weights: Floats
    """(2, K) the total weight of each run."""
    offset: Floats
    """(K, P) the second run's mean `place` less the first one's."""


def compare(
    vectors: Float32s, place: Floats, weight: Floats, tracklets: Tracklets, tail: Ints, head: Ints, rows: int | Ints
) -> Comparison:
    """Compare the weighted mean of the `rows` up to each tail with that of those from its head on.

    `vectors` is (N, E), `place` is (N, P) and `weight` is (N,). `rows` is one number, or (2, K).
    """
    spans, links = np.broadcast_to(rows, (2, len(tail))).copy(), np.array([tracklets.previous, tracklets.following])
    distance, weights = np.empty(len(tail)), np.empty((2, len(tail)))
    means, places = np.empty((2, vectors.shape[1]), np.float32), np.zeros((2, len(tail), place.shape[1]))
    _distances(vectors, place, weight, links, np.array([tail, head]), spans, means, distance, weights, places)
    places /= np.maximum(weights, 1e-9)[..., None]
    return Comparison(np.log(np.maximum(distance, 0) + 1e-4), weights, places[1] - places[0])


@lean_kernel
def _distances(
    vectors: Float32s,
    place: Floats,
    weight: Floats,
    links: Ints,
    ends: Ints,
    spans: Ints,
    means: Float32s,
    distance: Floats,
    weights: Floats,
    places: Floats,
) -> None:
    """Write 1 - cos(sum(w * a), sum(w * b)) for each pair, with each side's sum(w) and sum(w * place)."""
    for pair in range(len(distance)):
        for side in range(2):
            row, total = ends[side, pair], 0.0
            clear(means[side])
            for _ in range(spans[side, pair]):
                blend(means[side], 1.0, vectors[row], weight[row])
                for axis in range(place.shape[1]):
                    places[side, pair, axis] += weight[row] * place[row, axis]
                row, total = links[side, row], total + weight[row]
                if row < 0:
                    break
            weights[side, pair] = total
        distance[pair] = 1.0 - unit_scale(means[0]) * unit_scale(means[1]) * dot(means[0], means[1])


def _units(embeddings: Float32s, row: Ints) -> Float32s:
    """These rows at unit length; zeros where there is no usable one."""
    picked = embeddings[row]
    with np.errstate(all="ignore"):
        length = np.sqrt(np.einsum("ij,ij->i", picked, picked))
        usable = (row >= 0) & (length > 1e-18) & np.isfinite(length)
        picked /= length[:, None]
    picked[~usable] = 0
    return picked
