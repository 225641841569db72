"""Simulated scenes with known identities, and a simulated detector, for training."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from trackline.boxes import extents
from trackline.tables import Tracks
from trackline.train.simulation.detector import PART
from trackline.train.simulation.overhead import arena, balls, conveyor, current, drifters, flights, nest, traffic
from trackline.train.simulation.perspective import crowd, pitch, street

WORLDS = {crowd: 20, street: 21, pitch: 8, arena: 10, traffic: 9, nest: 7, drifters: 7}
WORLDS |= {balls: 7, conveyor: 5, flights: 3, current: 3}
"""Each kind of scene, and its share of the draws in percent."""


def draw_world(rng: Generator) -> Tracks:
    """The ground truth of a random scene, in frame order. Some objects carry a part, as a rider does a helmet."""
    kinds, shares = list(WORLDS), np.array(list(WORLDS.values()))
    while len(truth := kinds[rng.choice(len(kinds), p=shares / shares.sum())](rng)) < 50:
        pass
    if rng.random() > 0.06 or np.ptp(extents(truth.box)) < 1e-6:
        return truth
    rows = np.flatnonzero((rng.random(truth.id.max() + 1) < rng.uniform(0.3, 1))[truth.id])
    order = np.argsort(np.append(np.arange(len(truth)), rows), kind="stable")
    part, both = order >= len(truth), truth.take(np.append(np.arange(len(truth)), rows)[order])
    sides, top = rng.uniform(0.15, 0.35), rng.choice([0, rng.uniform(0, 0.6)])
    inset = np.array([sides, top, -sides, top + rng.uniform(0.15, 0.35) - 1]) * extents(both.box) * part[:, None]
    ids, classes = both.id + truth.id.max() * part, np.where(part, PART, both.class_id)
    return replace(both, box=both.box + inset, id=ids, class_id=classes)
