"""Assignment problems for the LSTM, logged from the tracker's own runs over simulated crowds."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from trackline.core.compiler.jit import lean_kernel
from trackline.core.matching.rnn.lstm import SLOT_FEATURES, WALK, fill_window, is_alone, order_tracks
from trackline.core.scene import STEP, Scene
from trackline.core.table_matching import best_matches
from trackline.io.output import PathLike
from trackline.trackers.engine import Engine
from trackline.trackers.presets.rnn import Rnn
from trackline.train.rnn.simulate import MotionStatistics, Trajectories, simulate
from trackline.types import Bools, Float32s, Floats, Ints, Records, record

UNREACHABLE = -100
"""The label of a track whose optimal detection is beyond its window. PyTorch's losses skip it."""

_LENGTH, _OBJECTS = 40, 60


@dataclass(frozen=True, eq=False)
class Examples:
    """The LSTM's training data: for each track that has rivals, its inputs and the optimal choice."""

    windows: Float32s
    opens: Bools
    labels: Ints


def log_offers(statistics: MotionStatistics, rng: Generator, scenes: int, weights: PathLike | None = None) -> Records:
    """Every frame's offers, renumbered so that together they are one assignment problem."""
    settings, used = Rnn.of({"association": "hungarian", "weights": weights}), 0
    logged: list[Records] = []

    def log(scene: Scene) -> None:
        nonlocal used
        offers = scene.offers[: engine.state["offers"]].copy()
        offers["row"] += used
        offers["column"] += used
        used += max(engine.state["tracks"], engine.state["detections"])
        logged.append(offers)

    for _ in range(scenes):
        fps = rng.choice(statistics.rates, 1)
        scene = simulate(MotionStatistics(statistics.mean, statistics.covariance, fps), rng, _LENGTH, _OBJECTS)
        engine = Engine(settings, fps[0])
        for rows in _crowd(scene, rng):
            engine.run(rows, record(STEP, frames=1, stop=len(rows)), np.empty(len(rows), np.int64), on_offers=log)
    return np.concatenate(logged, dtype=logged[0].dtype)


def solve(offers: Records) -> Bools:
    """Which offers the optimal assignment takes."""
    return best_matches(offers["row"], offers["column"], offers["limit"] - offers["cost"])


def count_nodes(offers: Records) -> int:
    """The number of tracks or detections, whichever are more."""
    return int(max(offers["row"].max(initial=0), offers["column"].max(initial=0))) + 1


def make_examples(offers: Records, chosen: Bools, slots: int) -> Examples:
    """What the LSTM would read at each turn if every earlier turn took the `chosen` offer, and the slot to take."""
    size = count_nodes(offers)
    windows, opens, labels = (
        np.zeros((size, slots * SLOT_FEATURES), np.float32),
        np.zeros(size, bool),
        np.zeros(size, int),
    )
    scratch = np.zeros(size, WALK), np.zeros(len(offers), np.int64), np.zeros(slots, np.int64)
    count = _label_turns(offers, chosen, *scratch, windows, opens, labels)
    return Examples(windows[:count], opens[:count], labels[:count])


@lean_kernel
def _label_turns(
    offers: Records,
    chosen: Bools,
    nodes: Records,
    links: Ints,
    slots: Ints,
    windows: Float32s,
    opens: Bools,
    labels: Ints,
) -> int:
    count = 0
    for turn in range(order_tracks(offers, nodes, links)):
        row = nodes[turn].order
        if is_alone(row, offers, nodes, links):
            continue
        fill_window(row, offers, nodes, links, slots, windows[count])
        opens[count], labels[count] = nodes[row].opens, len(slots)
        for k in range(nodes[row].first, nodes[row].stop):
            if chosen[k]:
                nodes[offers[k].column].free, labels[count] = False, UNREACHABLE
                for slot in range(len(slots)):
                    labels[count] = slot if slots[slot] == k else labels[count]
        count += 1
    return count


def _crowd(scene: Trajectories, rng: Generator) -> list[Floats]:
    """The trajectories as frames of detections: scattered over a picture, loosely or densely, and born at any time."""
    births = np.maximum(rng.integers(-_LENGTH, _LENGTH, _OBJECTS), 0)
    age, objects = np.arange(_LENGTH)[:, None] - births, np.arange(_OBJECTS)
    states, scale = scene.measured[age, objects], rng.lognormal(0.0, 0.25, (_OBJECTS, 1))
    picture = rng.lognormal(np.log([15.0, 2.5]), 0.5)
    centres = scale * states[..., :2] + picture * rng.random((_OBJECTS, 2))
    halves = scale * np.exp(states[..., 2:]) / 2
    rows = np.dstack([centres - halves, centres + halves, 0.5 + scene.confidence[age, objects] / 2])
    return [frame[shown] for frame, shown in zip(rows, scene.detected[age, objects] & (age >= 0))]
