"""The few directions of the embeddings in which this sequence's objects differ more than each one varies."""

import os
from typing import Any

import numpy as np

from trackline.appearance.choose import read_embeddings
from trackline.core.arrays import Flags, Floats, Ints, Singles
from trackline.errors import InputError
from trackline.tables import Tracks
from trackline.trackers.inputs import as_looks, numbers

_FITTED_ROWS = 20_000
_BATCH = 1 << 14


def embeddings_for(tracks: Tracks, embeddings: Any) -> Singles | None:
    """The given embeddings, checked to have a vector for every `row` of the tracks; or else their evidence's."""
    if embeddings is None:
        return getattr(tracks.evidence, "embeddings", None)
    if isinstance(embeddings, str | os.PathLike):
        embeddings = read_embeddings(embeddings)
    array = numbers(embeddings, "embeddings", np.float32)
    needed = len(tracks.evidence.detections) if tracks.evidence else int(tracks.row.max(initial=-1)) + 1
    if not needed:
        raise InputError("the tracks have no row numbers to match the embeddings to: refine the tracker's own output")
    # A file of tracks does not tell how many detections came after the last one that it uses.
    return as_looks(array, needed if tracks.evidence or array.ndim != 2 else max(needed, len(array)), 0)


def telling_space(
    embeddings: Singles, row: Ints, ids: Ints, clear: Floats, span: int, K
) -> tuple[Singles, Flags]:
    """Each row's embedding in those directions, and whether it has one.

    This is linear discriminant analysis, with rows of one track up to `span` apart as the examples of "same".
    """
    known = np.concatenate([_units(embeddings, part).any(axis=1) for part in _batches(row)])
    usable, random = np.flatnonzero(known), np.random.default_rng(0)
    if not len(usable):
        return np.zeros((len(row), 1), np.float32), known
    places = random.permutation(len(usable))[:_FITTED_ROWS]
    first, second = usable[places], usable[np.minimum(places + random.integers(1, span + 1, len(places)), len(usable) - 1)]
    worth = (clear[first] * clear[second] * (ids[first] == ids[second])).astype(np.float32)
    looks = _units(embeddings, row[first])
    changes, mean = looks - _units(embeddings, row[second]), looks.mean(axis=0)
    within, total = (changes.T * worth) @ changes / (2 * worth.sum() + 1e-9), (looks - mean).T @ (looks - mean) / len(looks)
    # With few examples for the width, the scatter is mostly chance: lean on plain distances instead.
    width = len(mean)
    ridge = (K["ridge"] + 10 * width / (worth.sum() + 1)) * (np.trace(within) + 1e-3 * np.trace(total) + 1e-9) / width
    scatter, axes = np.linalg.eigh(within)
    whiten = axes * np.sqrt(ridge / (np.maximum(scatter, 0) + ridge))
    projection = (whiten @ np.linalg.eigh(whiten.T @ total @ whiten)[1][:, -K["dims"] :]).astype(np.float32)
    return np.concatenate([(_units(embeddings, part) - mean) @ projection for part in _batches(row)]), known


def _batches(row: Ints) -> list[Ints]:
    return np.split(row, range(_BATCH, len(row), _BATCH))


def _units(embeddings: Singles, row: Ints) -> Singles:
    """These rows at unit length; zeros where there is no usable one."""
    picked = embeddings[row]
    with np.errstate(all="ignore"):
        length = np.sqrt(np.einsum("ij,ij->i", picked, picked))
        usable = (row >= 0) & (length > 1e-18) & np.isfinite(length)
        picked /= length[:, None]
    picked[~usable] = 0
    return picked
