"""Assignment by an LSTM (Milan et al. 2017), for any number of tracks.

Tracks that compete for detections form a group, and the LSTM takes a group's tracks one after another. At each step it
reads a window of fixed width, the track's nearest detections that are still free and how near its rivals are to them,
and gives a distribution over those detections and "missed". A detection beyond one track's window moves into the
window of a later track as the nearer ones are taken, so none is dropped for want of a slot.

Nearness is an offer's gain, limit - cost.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.dense import copy_into, dense, sigmoid, tanh
from trackline.core.compiler.jit import lean_kernel, routine
from trackline.types import Float32s, Ints, Record, Records, layout

SLOT_FEATURES = 6

WALK = layout(i4="first stop head order", flags="queued waiting opens reached free")
"""Scratch, one per track or detection, whichever are more.

As a track: its offers, whether it is still `waiting` for its turn, and whether it `opens` a group.
As a detection: the `head` of the list of its offers, and whether it is `free`. order: the track with this turn.
"""

_UNIT = 4.0  # of gain, in the network's inputs


class Lstm(NamedTuple):
    """The network's layers, and scratch of fixed size."""

    first: Float32s
    deeper: Float32s
    """(layers - 1, 2 hidden + 1, gates)."""
    head: Float32s
    hidden: Float32s
    cells: Float32s
    inputs: Float32s
    outputs: Float32s
    slots: Ints
    """The offers in the window, nearest first; -1 for an empty slot."""


def lstm_of(weights: dict[str, Float32s], slots: int) -> Lstm:
    """The network with these layers and this width of window."""
    first, deeper, head = weights["lstm_first"], weights["lstm_deeper"], weights["lstm_head"]
    hidden = np.zeros((len(deeper) + 1, len(head) - 1), np.float32)
    inputs = np.zeros(max(len(first), deeper.shape[1]), np.float32)
    outputs = np.zeros(max(first.shape[1], head.shape[1]), np.float32)
    return Lstm(first, deeper, head, hidden, hidden.copy(), inputs, outputs, np.zeros(slots, np.int64))


@lean_kernel
def decide(lstm: Lstm, offers: Records, nodes: Records, links: Ints) -> None:
    """Give each track its likeliest choice, and rewrite the offers so that only the chosen ones can match.

    The limit becomes 1. With p its probability, a chosen offer costs 1 - p and any other 2 - p.
    """
    slots, scores = lstm.slots, lstm.outputs
    turns = order_tracks(offers, nodes, links)
    for turn in range(turns):
        row = nodes[turn].order
        node, choice = nodes[row], 0
        if is_alone(row, offers, nodes, links):
            offers[node.first].cost, offers[node.first].limit = 0.0, 1.0
            continue
        fill_window(row, offers, nodes, links, slots, lstm.inputs)
        _step(lstm, node.opens)
        for slot in range(1, len(slots) + 1):
            if (slot == len(slots) or slots[slot] >= 0) and (slots[0] < 0 or scores[slot] > scores[choice]):
                choice = slot
        total = math.exp(scores[len(slots)] - scores[choice])
        for slot in range(len(slots)):
            total += math.exp(scores[slot] - scores[choice]) if slots[slot] >= 0 else 0.0
        for k in range(node.first, node.stop):
            offers[k].cost, offers[k].limit = 2.0, 1.0
        for slot in range(len(slots)):
            if slots[slot] >= 0:
                offers[slots[slot]].cost -= (slot == choice) + math.exp(scores[slot] - scores[choice]) / total
        if choice < len(slots):
            nodes[offers[slots[choice]].column].free = False


@routine
def order_tracks(offers: Records, nodes: Records, links: Ints) -> int:
    """Give each track that has offers a turn, group by group and breadth first, and return the number of turns.

    `links` chains the offers of each detection.
    """
    for k in range(len(offers)):
        row, column = nodes[offers[k].row], nodes[offers[k].column]
        if k == 0 or offers[k - 1].row != offers[k].row:
            row.first, row.queued, row.waiting, row.opens = k, False, True, False
        row.stop = k + 1
        column.head, column.reached, column.free = -1, False, True
    for k in range(len(offers)):
        column = nodes[offers[k].column]
        links[k], column.head = column.head, k
    turns = done = 0
    for offer in offers:
        if nodes[offer.row].queued:
            continue
        nodes[offer.row].queued = nodes[offer.row].opens = True
        nodes[turns].order = offer.row
        turns += 1
        while done < turns:
            row = nodes[nodes[done].order]
            done += 1
            for k in range(row.first, row.stop):
                column = nodes[offers[k].column]
                other = -1 if column.reached else column.head
                column.reached = True
                while other >= 0:
                    if not nodes[offers[other].row].queued:
                        nodes[offers[other].row].queued, nodes[turns].order = True, offers[other].row
                        turns += 1
                    other = links[other]
    return turns


@routine
def is_alone(row: int, offers: Records, nodes: Records, links: Ints) -> bool:
    """Whether a track's group is just itself and one detection, which leaves nothing to decide."""
    first = nodes[row].first
    return bool(nodes[row].stop == first + 1 and nodes[offers[first].column].head == first and links[first] < 0)


@routine
def fill_window(row: int, offers: Records, nodes: Records, links: Ints, slots: Ints, window: Float32s) -> None:
    """Begin a track's turn: fill `slots` with its nearest free offers, and `window` with the network's inputs."""
    nodes[row].waiting = False
    for slot in range(len(slots)):
        slots[slot] = -1
    for k in range(nodes[row].first, nodes[row].stop):
        place = len(slots) if nodes[offers[k].column].free else 0
        while place and (slots[place - 1] < 0 or _gain(offers[slots[place - 1]]) < _gain(offers[k])):
            place -= 1
            if place + 1 < len(slots):
                slots[place + 1] = slots[place]
            slots[place] = k
    for slot in range(len(slots)):
        inputs = window[slot * SLOT_FEATURES :]
        for k in range(SLOT_FEATURES):
            inputs[k] = 0.0
        if slots[slot] < 0:
            continue
        offer = offers[slots[slot]]
        nearest, second = _rivals(offer.column, offers, nodes, links)
        loss, fallback = _regret(nearest, offers, nodes)
        inputs[0], inputs[1] = 1.0, _gain(offer) / _UNIT
        inputs[2] = (_gain(offers[slots[0]]) - _gain(offer)) / _UNIT
        inputs[3], inputs[4] = loss / _UNIT, _regret(second, offers, nodes)[0] / _UNIT
        if fallback >= 0:
            inputs[5] = _second_regret(fallback, offers, nodes, links) / _UNIT


@routine
def _gain(offer: Record) -> float:
    return float(offer.limit - offer.cost)


@routine
def _rivals(column: int, offers: Records, nodes: Records, links: Ints) -> tuple[int, int]:
    """The two nearest offers to a detection from waiting tracks; -1 for none."""
    nearest = second = -1
    k = nodes[column].head
    while k >= 0:
        if nodes[offers[k].row].waiting:
            if nearest < 0 or _gain(offers[k]) > _gain(offers[nearest]):
                nearest, second = k, nearest
            elif second < 0 or _gain(offers[k]) > _gain(offers[second]):
                second = k
        k = links[k]
    return nearest, second


@routine
def _regret(denied: int, offers: Records, nodes: Records) -> tuple[float, int]:
    """How much higher a track's cost is if it is denied an offer, and the free offer that it would then take, or -1."""
    if denied < 0:
        return 0.0, -1
    best, fallback, row = 0.0, -1, nodes[offers[denied].row]
    for k in range(row.first, row.stop):
        if k != denied and nodes[offers[k].column].free and _gain(offers[k]) > best:
            best, fallback = _gain(offers[k]), k
    return _gain(offers[denied]) - best, fallback


@routine
def _second_regret(fallback: int, offers: Records, nodes: Records, links: Ints) -> float:
    """What a third track loses in turn if a rival falls back on this offer."""
    nearest, second = _rivals(offers[fallback].column, offers, nodes, links)
    loss = _regret(second if nearest == fallback else nearest, offers, nodes)[0]
    return min(max(loss, 0.0), _gain(offers[fallback]))


@routine
def _step(lstm: Lstm, fresh: bool) -> None:
    """From the window in `inputs` to a score per slot, and then for "missed", in `outputs`."""
    size, gates = lstm.hidden.shape[1], lstm.outputs
    input_gate, forget_gate, candidate, output_gate = gates, gates[size:], gates[2 * size :], gates[3 * size :]
    for depth in range(len(lstm.hidden)):
        hidden, cells = lstm.hidden[depth], lstm.cells[depth]
        layer = lstm.deeper[depth - 1] if depth else lstm.first
        for k in range(size if fresh else 0):
            hidden[k] = cells[k] = 0.0
        copy_into(hidden, lstm.inputs, len(layer) - 1 - size)
        dense(layer, lstm.inputs, gates, -math.inf)
        for k in range(size):
            cells[k] = sigmoid(forget_gate[k]) * cells[k] + sigmoid(input_gate[k]) * tanh(candidate[k])
        for k in range(size):
            hidden[k] = sigmoid(output_gate[k]) * tanh(cells[k])
        copy_into(hidden, lstm.inputs, 0)
    dense(lstm.head, lstm.inputs, gates, -math.inf)
