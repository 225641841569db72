"""Trackers that were saved in format 1 carry on."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.scenes import walkers
from trackline import Tracker

FOLDER = Path(__file__).parents[1] / "fixtures" / "trackers-format-1"
EXPECTED = json.loads((FOLDER / "ids.json").read_text())
"""By preset and input: the ids that the version which saved each tracker, after 40 frames, gave in the next 20."""


@pytest.mark.parametrize("case", EXPECTED)
def test_a_tracker_of_format_1_gives_the_ids_that_it_would_have_given(case):
    tracker, ids = Tracker.load(FOLDER / f"{case}.npz"), []
    for rows in walkers(3, frames=60, count=6)[40:]:
        places = rows[:, :2]
        embeddings = np.hstack([np.cos(places / 300), np.sin(places / 300)]) if case.endswith("embeddings") else None
        ids.append(tracker.update(places if case.endswith("points") else rows, embeddings=embeddings).tolist())
    if not case.startswith("auto"):
        assert ids == EXPECTED[case]
        return
    # The default tracker has new weights, so only the objects that had ids when it was saved must get the same ones.
    known = Tracker.load(FOLDER / f"{case}.npz").tracks.id
    now, then = np.concatenate(ids), np.concatenate(EXPECTED[case])
    assert np.mean((now == then)[np.isin(then, known[known > 0])]) > 0.97
