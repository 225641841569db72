from itertools import product

import numpy as np
import pytest

from trackline.indexing import number_pieces
from trackline.offline.link import link_chances
from trackline.offline.smooth import running_mean, spline


def test_spline_solves_its_normal_equations():
    rng = np.random.default_rng(0)
    ids, time = np.repeat([0, 1, 2, 3], [9, 1, 2, 6]), np.cumsum(rng.uniform(0.5, 3, 18))
    values, weight = rng.normal(size=(18, 2)), rng.uniform(0.1, 2, 18)
    matrix = np.diag(weight)
    for k in np.flatnonzero(ids[:-2] == ids[2:]):
        bend = np.diff(np.diff(np.eye(18)[k : k + 3], axis=0) / np.diff(time[k : k + 3])[:, None], axis=0)
        matrix += 5 * bend.T @ bend / ((time[k + 2] - time[k]) / 2)
    assert spline(ids, time, values, weight, 5.0) == pytest.approx(np.linalg.solve(matrix, weight[:, None] * values))


def test_running_mean_stays_within_each_id():
    values = np.array([[1], [2], [6], [10], [20]], np.float32)
    means = running_mean(np.array([0, 0, 0, 1, 1]), values, np.array([1.0, 1, 2, 1, 3]), 1)
    assert means[:, 0] == pytest.approx([1.5, 15 / 4, 14 / 3, 17.5, 17.5])


def test_link_chances_are_exact_where_rivals_form_no_loop():
    odds, tail, head = np.array([3.0, 0.5, 8, 2]), np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])
    choices = [np.array(choice) for choice in product([False, True], repeat=4)]
    choices = [choice for choice in choices if len(set(tail[choice])) == len(set(head[choice])) == choice.sum()]
    exact = np.average(choices, axis=0, weights=[odds[choice].prod() for choice in choices])
    assert link_chances(odds, tail, head, np.bincount) == pytest.approx(exact)


def test_pieces_are_numbered_through_their_links():
    assert number_pieces(np.array([1, 4, 3, -1, 6, 2, -1])).tolist() == [1, 1, 0, 0, 1, 0, 1]
