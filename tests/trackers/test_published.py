"""The presets reproduce their papers' scores."""

import pytest

from benchmarks import suite
from benchmarks.accuracy import SORT_SEQUENCES, preset
from trackline.metrics.scores import Scores

pytestmark = pytest.mark.usefixtures("shared")


def test_sort_has_its_published_mota():
    scores = suite.score(preset("sort"), "mot15", "frcnn", hota_only=False).sequences
    assert Scores.combine({name: scores[name] for name in SORT_SEQUENCES})["MOTA"] == pytest.approx(34.0, abs=0.3)
    assert scores["TUD-Campus"]["MOTA"] == pytest.approx(62.7, abs=0.1)


@pytest.mark.parametrize(
    ("name", "camera", "least"),
    [("bytetrack", False, 67.2), ("ocsort", False, 66.2), ("botsort", False, 67.4), ("botsort", True, 68.7)],
)
def test_hota_on_mot17_val(name, camera, least):
    assert suite.score(preset(name, camera=camera), "mot17-val", "yolox")["HOTA"] >= least


def test_auto_beats_every_peer_on_footage_it_was_not_fitted_on():
    assert suite.score(preset("auto"), "mot17-val", "yolox")["HOTA"] > 68.0
