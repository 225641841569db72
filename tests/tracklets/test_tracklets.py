import numpy as np
import pytest

from trackline.tracklets import Tracklets, link, sort_order
from trackline.tracklets.candidates import Endpoints, nearby, next_in_time
from trackline.tracklets.lines import Window, finite_difference, fit_lines
from trackline.tracklets.smooth import running_means, spline_changes


def test_tracklets_know_their_rows_in_any_order():
    tracklets = Tracklets(np.array([5, 4, 0, -1, -1, -1, -1]))
    assert (tracklets.first.tolist(), tracklets.last.tolist()) == ([3, 1, 2, 6], [3, 4, 5, 6])
    assert tracklets.number.tolist() == [2, 1, 2, 0, 1, 2, 3]
    assert tracklets.total().tolist() == [1, 2, 3, 1]


@pytest.mark.parametrize("span", [5, 2**16, 2**40])
def test_rows_are_sorted_by_keys_of_any_range(span):
    first, second = np.random.default_rng(0).choice([-3, span - 4, span - 3], (2, 50))
    assert (sort_order(first, second) == np.lexsort((second, first))).all()


def test_links_are_one_to_one_at_the_least_total_cost():
    apart = Tracklets.of_steps(np.zeros(4, bool))
    joined, chosen = link(apart, np.array([0, 0, 1, 2]), np.array([2, 3, 2, 4]), np.array([-3.0, -2, -2, 1]))
    assert chosen.tolist() == [False, True, True, False]
    assert joined.following.tolist() == [3, 2, -1, -1, -1]


@pytest.mark.parametrize(("past", "future", "rows"), [(0.5, 0, slice(0, 6)), (0.5, 0.5, slice(0, 10))])
def test_a_line_fit_is_weighted_least_squares_within_one_tracklet(past, future, rows):
    rng = np.random.default_rng(0)
    time, values, weight = np.arange(15) / 10, rng.normal(size=(15, 4)), rng.uniform(0.5, 1, 15)
    tracklets = Tracklets.of_steps(np.arange(14) != 9)
    line = fit_lines(tracklets, time, values, weight, np.array([5]), Window(past, future, ridge=1e-12))
    faded = weight / (1 + ((time - 0.5) / 0.5) ** 2)
    expected = np.polyfit(time[rows] - 0.5, values[rows], 1, w=np.sqrt(faded[rows]))
    assert np.vstack([line.slope, line.level]) == pytest.approx(expected)


def test_a_finite_difference_is_zero_where_no_time_passes():
    rates = finite_difference(np.array([1, 3]), np.array([[0.0], [8]]), np.array([0, 1]), np.array([1, 1]))
    assert rates.tolist() == [[4], [0]]


def test_candidates_are_later_and_near_the_path():
    def ends(*rows):
        time, x, speed = np.array(rows, float).T
        return Endpoints(time, np.outer(x, [1, 0]), np.outer(speed, [1, 0]), np.full(len(x), 10.0), 0 * x)

    heads = ends((-1, 0, 0), (1, 100, 0), (1, -300, 0), (1, 5, 0), (3, 0, 0))
    earlier, later = nearby(ends((0, 0, 100)), heads, 2.0, np.array([0.0, 2]), np.array([0.1, 0.2]))
    assert (earlier.tolist(), later.tolist()) == ([0, 0], [1, 3])
    assert np.array(next_in_time(np.array([2, 8]), np.array([9, 2, 3, 5]), 2)).tolist() == [[0, 0, 1], [2, 3, 0]]


def test_spline_solves_its_normal_equations():
    rng = np.random.default_rng(0)
    ids, time = np.repeat([0, 1, 2, 3], [9, 1, 2, 6]), np.cumsum(rng.uniform(0.5, 3, 18))
    values, weight = rng.normal(size=(18, 4)), rng.uniform(0.1, 2, 18)
    penalty = np.zeros((18, 18))
    for k in np.flatnonzero(ids[:-2] == ids[2:]):
        bend = np.diff(np.diff(np.eye(18)[k : k + 3], axis=0) / np.diff(time[k : k + 3])[:, None], axis=0)
        penalty += bend.T @ bend / ((time[k + 2] - time[k]) / 2)
    stiffness = 0.1, 5.0, 40.0, 1e4
    for column, change, factor in zip(values.T, spline_changes(ids, time, values, weight, stiffness), stiffness):
        curve = np.linalg.solve(np.diag(weight) + factor * penalty, weight * column)
        assert column + change == pytest.approx(curve, abs=1e-6)


def test_running_mean_stays_within_each_id():
    values = np.array([[1, 2, 6, 10, 20]], np.float32)
    near, far = running_means(np.array([0, 0, 0, 1, 1]), values, np.array([1.0, 1, 2, 1, 3]), 1, 9)
    assert near == pytest.approx([1.5, 15 / 4, 14 / 3, 17.5, 17.5])
    assert far == pytest.approx([15 / 4] * 3 + [17.5] * 2)
