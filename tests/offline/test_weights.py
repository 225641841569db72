from pathlib import Path

import numpy as np

from trackline import Tracks, refine
from trackline.offline.link_features import LINK_BLOCKS
from trackline.offline.networks import SIZES, read_weights

FORMAT_1 = Path(__file__).parents[1] / "fixtures/refinement-format-1.npz"


def test_earlier_weights_join_a_broken_track():
    frame = np.delete(np.arange(1, 61), range(28, 33))
    broken = Tracks.of(frame, [100, 100, 140, 180] + frame[:, None] * [2, 0, 2, 0], id=1 + (frame > 30))
    mended = refine(broken, weights=FORMAT_1)
    assert (mended.frame.tolist(), set(mended.id)) == (list(range(1, 61)), {1})


def test_a_network_of_format_1_ignores_the_inputs_and_the_smoother_that_it_lacked():
    old, new = np.load(FORMAT_1), read_weights(FORMAT_1)
    for name in ("link0", "row0"):
        assert len(new[name]) == SIZES[name[:-1]][0] + 1
        assert (new[name][new[name].any(axis=1)] == old[name]).all()
    starts = np.cumsum([0, *LINK_BLOCKS[:-1]])
    assert (new["link0"][starts] == old["link0"][[0, 51, 56, 73, 76, 92]]).all()
    blend = new["row2"][:, 1:].reshape(-1, 4, 6)
    assert (blend[..., :5].reshape(-1, 20) == old["row2"][:, 1:]).all()
    assert (blend[-1, :, 5] == -30).all()
