from itertools import product

import numpy as np
import pytest

from tests.offline.test_refine import table, walker
from trackline.indexing import number_chains
from trackline.offline.link_features import LinkFeatures
from trackline.offline.normalise import normalise
from trackline.offline.prepare import prepare
from trackline.offline.relink import link_probabilities, safe_steps
from trackline.tracklets import Tracklets


def test_link_chances_are_exact_where_rivals_form_no_loop():
    odds, tail, head = np.array([3.0, 0.5, 8, 2]), np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])
    choices = [np.array(choice) for choice in product([False, True], repeat=4)]
    choices = [choice for choice in choices if len(set(tail[choice])) == len(set(head[choice])) == choice.sum()]
    exact = np.average(choices, axis=0, weights=[odds[choice].prod() for choice in choices])
    assert link_probabilities(odds, tail, head, np.bincount) == pytest.approx(exact)


def test_a_short_link_has_the_trackers_longer_ones_as_rivals():
    """Two neighbours are detected by turns: one vanishes after frame 60, and the other comes back in frame 61."""
    first, second = walker(1, np.r_[1:61, 82:121]), walker(2, np.r_[1:42, 61:121], (100, 130))
    prepared = prepare(table(first, second, noise=1), "a table")
    tracks, stats = prepared.table, normalise(prepared)
    features = LinkFeatures(tracks.id, stats, np.zeros((120, 2)))
    links = features.candidates(Tracklets.of_steps(safe_steps(tracks, stats, True)), 0.1, np.zeros(len(tracks), bool))
    found = set(zip(tracks.frame[links.tail].tolist(), tracks.frame[links.head].tolist(), links.original.tolist()))
    assert found >= {(60, 61, False), (60, 82, True), (41, 61, True)}


def test_pieces_are_numbered_through_their_links():
    assert number_chains(np.array([1, 4, 3, -1, 6, 2, -1])).tolist() == [1, 1, 0, 0, 1, 0, 1]
