import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackline.core.assignment import PAIR
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps


def boxes(rng, count, shape):
    corner, size = rng.uniform(-500, 500, (count, 2)), rng.uniform(1, 80, (count, 2))
    if shape == "column":
        corner[:, 0] = 3
    elif shape == "pile":
        corner /= 100
    elif shape == "points":
        corner, size = corner.round(-2), size * 0
    elif shape == "huge":
        size[::7] *= 1e4
    elif shape == "outlier":
        corner[:1] = 1e30
    return np.hstack([corner, corner + size])


@pytest.mark.parametrize("shape", ["even", "column", "pile", "points", "huge", "outlier"])
@given(st.integers(0, 2**32))
def test_finds_exactly_the_touching_pairs(shape, seed):
    rng = np.random.default_rng(seed)
    a, b = boxes(rng, rng.integers(200), shape), boxes(rng, rng.integers(200), shape)
    pairs = np.zeros(len(a) * len(b) + 1, PAIR)
    found = pairs[: find_overlaps(a, b, pairs, np.ones(SPACE_PER_ITEM * (len(b) + 1), np.int64))]
    touching = ((a[:, None, :2] <= b[None, :, 2:]) & (a[:, None, 2:] >= b[None, :, :2])).all(axis=2)
    assert np.array_equal(np.sort(found["row"] * len(b) + found["column"]), np.flatnonzero(touching))
    assert (np.diff(found["row"]) >= 0).all()


def test_too_little_room_still_gives_the_count():
    pile = np.tile([0.0, 0, 1, 1], (5, 1))
    assert find_overlaps(pile, pile, np.zeros(3, PAIR), np.zeros(SPACE_PER_ITEM * 6, np.int64)) == 25
