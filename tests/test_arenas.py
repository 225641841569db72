import numpy as np

from trackline.arenas import confine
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
