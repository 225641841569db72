from pathlib import Path

import numpy as np

from trackline import Tracks, refine


def test_weights_of_format_1_join_a_broken_track():
    frame = np.delete(np.arange(1, 61), range(28, 33))
    broken = Tracks.of(frame, [100, 100, 140, 180] + frame[:, None] * [2, 0, 2, 0], id=1 + (frame > 30))
    mended = refine(broken, weights=Path(__file__).parents[1] / "fixtures/refinement-format-1.npz")
    assert (mended.frame.tolist(), set(mended.id)) == (list(range(1, 61)), {1})
