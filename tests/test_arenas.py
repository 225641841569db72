import numpy as np
import pytest

from trackline.arenas import confine, read_arenas, total_count
from trackline.errors import InputError
from trackline.regions import read_regions
from trackline.tables import Tracks

ARENAS = read_regions({"left": {"rectangle": [0, 0, 30, 30]}, "right": {"rectangle": [30, 0, 50, 30]}})


def test_a_track_is_cut_at_a_wall_and_dropped_outside():
    tracks = Tracks.of(np.arange(1, 7), [(x, 10) for x in range(5, 65, 10)], id=np.full(6, 9))
    confined = confine(tracks, ARENAS)
    assert confined.id.tolist() == [1, 1, 1, 2, 2]
    assert confined["arena"].tolist() == ["left"] * 3 + ["right"] * 2


def test_nothing_inside_gives_an_empty_table():
    assert not len(confine(Tracks.of([1], [(99, 99)], id=[1]), ARENAS))


def test_a_grid_is_named_row_by_row_and_reads_back():
    plate = read_arenas({"plate": {"circle": [20, 30, 9], "grid": [2, 3], "step": [25, 40], "count": 1}})
    assert [arena.name for arena in plate] == [f"plate_{row}{column}" for row in "AB" for column in (1, 2, 3)]
    assert plate[5].numbers == (70, 70, 9)
    assert total_count(None, plate) == total_count(6, plate) == 6
    assert read_arenas({arena.name: arena.to_table() for arena in plate}) == read_arenas(plate) == plate
    tubes = read_arenas({"tube": {"rectangle": [0, 0, 50, 10], "grid": [2, 1], "step": [0, 12]}})
    assert tubes[1].numbers == (0, 12, 50, 22)
    assert total_count(None, tubes) is None


@pytest.mark.parametrize(
    ("keys", "count", "message"),
    [
        ({"count": 1.5}, None, "arenas.a.count"),
        ({"count": 1, "grid": [2, 2]}, None, "needs both grid"),
        ({"count": 1, "grid": [2, 2], "step": [0, 9]}, None, "lie on one another"),
        ({"count": 1, "grid": [10**9, 2], "step": [9, 9]}, None, "rows of arenas.a.grid"),
        ({}, None, "arenas.a has no count"),
        ({"count": 1}, 5, "add up to 2"),
    ],
)
def test_a_wrong_count_or_grid_is_named(keys, count, message):
    with pytest.raises(InputError, match=message):
        total_count(count, read_arenas({"a": {"circle": [5, 5, 5], **keys}, "b": {"circle": [50, 5, 5], "count": 1}}))
