import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackline import InputError
from trackline.regions import read_lines, read_regions

SHAPES = {
    "dish": {"circle": [50, 40, 20]},
    "box": {"rectangle": [10, 20, 40, 30]},
    "ell": {"polygon": [[0, 0], [20, 0], [20, 10], [10, 10], [10, 20], [0, 20]]},
}


def test_each_shape_holds_the_right_points_and_area():
    dish, box, ell = regions = read_regions(SHAPES)
    assert dish.contains([[50, 59], [65, 55], [np.nan, 40]]).tolist() == [True, False, False]
    assert box.contains([[10, 20], [39, 29], [40, 25]]).tolist() == [True, True, False]
    assert ell.contains([[5, 15], [15, 15], [15, 5]]).tolist() == [True, False, True]
    assert [region.mask((100, 80)).sum() for region in regions] == pytest.approx([400 * np.pi, 300, 300], rel=0.01)
    assert box.mask((50, 40), scale=0.5).sum() == 75
    assert read_regions({region.name: region.to_table() for region in regions}) == regions


@given(st.integers(0, 29), st.integers(0, 69))
def test_regions_that_share_an_edge_share_no_point(x, y):
    halves = {"a": {"polygon": [[0, 0], [30, 0], [30, 70]]}, "b": {"polygon": [[0, 0], [30, 70], [0, 70]]}}
    assert sum(half.contains([x, y])[0] for half in read_regions(halves)) == 1


@pytest.mark.parametrize(
    "table",
    [
        {},
        {"square": [1, 2, 3]},
        {"circle": [1, 2]},
        {"circle": [1, 2, -3]},
        {"circle": ["a", 2, 3]},
        {"circle": [1, 2, float("inf")]},
        {"rectangle": [50, 50, 20, 20]},
        {"polygon": [[0, 0], [1, 1], [2, 2]]},
        {"polygon": [[0, 0], [1], [2, 2]]},
        {"circle": [1, 2, 3], "rectangle": [0, 0, 1, 1]},
    ],
)
def test_a_wrong_region_is_named(table):
    with pytest.raises(InputError, match=r"arenas\.well"):
        read_regions({"well": table}, "arenas")


@pytest.mark.parametrize(
    "table", [{"from": [0, 0]}, {"line": [[1, 1], [1, 1]]}, {"line": [[0, 0], [1, 1]], "directions": "in"}]
)
def test_a_wrong_line_is_named(table):
    with pytest.raises(InputError, match=r"lines\.door"):
        read_lines({"door": table})
