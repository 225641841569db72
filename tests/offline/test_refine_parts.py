from itertools import product

import numpy as np
import pytest

from trackline.indexing import number_chains
from trackline.offline.relink import link_probabilities


def test_link_chances_are_exact_where_rivals_form_no_loop():
    odds, tail, head = np.array([3.0, 0.5, 8, 2]), np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])
    choices = [np.array(choice) for choice in product([False, True], repeat=4)]
    choices = [choice for choice in choices if len(set(tail[choice])) == len(set(head[choice])) == choice.sum()]
    exact = np.average(choices, axis=0, weights=[odds[choice].prod() for choice in choices])
    assert link_probabilities(odds, tail, head, np.bincount) == pytest.approx(exact)


def test_pieces_are_numbered_through_their_links():
    assert number_chains(np.array([1, 4, 3, -1, 6, 2, -1])).tolist() == [1, 1, 0, 0, 1, 0, 1]
