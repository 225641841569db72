import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from trackline.core.assignment import NODE, PAIR, assign


def chosen(gains):
    rows, columns = np.nonzero(gains)
    pairs = np.zeros(len(rows), PAIR)
    pairs["row"], pairs["column"], pairs["gain"] = rows, columns, gains[rows, columns]
    assign(pairs, len(pairs), np.ones(max(gains.shape), NODE))
    return pairs[pairs["chosen"]]


@given(st.integers(0, 2**32), st.floats(0.02, 1), st.booleans())
def test_total_gain_is_scipys_optimum(seed, density, ties):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        shape = rng.integers(1, 40, 2)
        gains = rng.integers(-1, 4, shape).astype(float) if ties else rng.uniform(-0.3, 1, shape)
        gains *= rng.random(shape) < density
        picks, useful = chosen(gains), np.maximum(gains, 0)
        assert len(set(picks["row"])) == len(set(picks["column"])) == len(picks)
        assert picks["gain"].sum() == pytest.approx(useful[linear_sum_assignment(useful, maximize=True)].sum())
        assert (picks["gain"] > 0).all()


def test_one_strong_pair_beats_two_weak_ones():
    assert chosen(np.array([[0.2, 0.0], [0.9, 0.2]]))[["row", "column"]].tolist() == [(1, 0)]


def test_nan_and_minus_infinity_forbid_a_pair():
    assert chosen(np.array([[np.nan, 0.1], [-np.inf, 0.0]]))[["row", "column"]].tolist() == [(0, 1)]
