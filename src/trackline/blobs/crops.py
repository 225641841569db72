"""A small picture of each track, turned to its long axis; and from those pictures, which end is the head."""

import math
from typing import NamedTuple

import numpy as np

from trackline.blobs.association import zoom_at
from trackline.core.compiler.jit import lean_kernel, routine
from trackline.types import Bools, Floats, Image, Record, Records

CROP = (24, 5)
"""Samples along the body, and from its axis outwards. The left and right halves are averaged."""


class _Heading(NamedTuple):
    walk: float = 0.05
    """Body sizes a frame, from which a step counts fully as a sign of where the head is."""
    forwards: float = 1.5
    """The log odds that such a step is head first."""
    most: float = 3.0
    """The log odds that a shape gives at most."""
    frame_weight: float = 0.2
    """Neighbouring frames are alike, so each counts as this share of an independent observation."""
    turn: float = 12.0
    """Nats, for a half turn from one frame to the next."""


_HEADING = _Heading()
_HALF_LENGTH, _HALF_WIDTH = 2.4, 3.0  # of a crop, in a typical object's standard deviations
_ROWS_AT_ONCE = 1 << 14


@routine
def cut_crops(state: Record, rows: Records, picture: Image, background: Image) -> None:
    """Fill each row's ``crop`` with the contrast, from -127 for black to 127 for white, whatever the background."""
    for row in rows:
        x, y = (row.box[0] + row.box[2]) / 2.0, (row.box[1] + row.box[3]) / 2.0
        cos, sin = math.cos(math.radians(row.angle)), math.sin(math.radians(row.angle))
        scale = zoom_at(state, y) / state.cell
        for i in range(CROP[0]):
            along = (2.0 * i / (CROP[0] - 1) - 1.0) * _HALF_LENGTH * state.major * scale
            u, v = x / state.cell - 0.5 + along * cos, y / state.cell - 0.5 + along * sin
            for j in range(CROP[1]):
                across = (j + 0.5) / (CROP[1] - 0.5) * _HALF_WIDTH * state.minor * scale
                left = _contrast(picture, background, u + across * sin, v - across * cos)
                right = _contrast(picture, background, u - across * sin, v + across * cos)
                row.crop[i, j] = math.floor(63.5 * (left + right) + 0.5)


@routine
def _contrast(picture: Image, background: Image, x: float, y: float) -> float:
    """The bilinear difference from the background, as a share of the largest that there is room for."""
    if not (0.0 <= x < picture.shape[1] - 1 and 0.0 <= y < picture.shape[0] - 1):
        return 0.0
    column, row, seen, ground = int(x), int(y), 0.0, 0.0
    for down in range(2):
        for right in range(2):
            weight = (x - column if right else 1.0 - x + column) * (y - row if down else 1.0 - y + row)
            seen += weight * picture[row + down, column + right]
            ground += weight * background[row + down, column + right]
    return (seen - ground) / max(ground if seen < ground else 255.0 - ground, 1.0)


def find_heads(rows: Records) -> Bools:
    """For each `ROW` record, whether the head points away from its ``angle``.

    Objects mostly move head first. That gives the mean difference between the front and the back of a crop, which
    then tells the head in frames without motion too. The Viterbi algorithm joins both cues along each track.
    """
    order = np.argsort(rows["serial"], kind="stable")
    angle, box = np.radians(rows["angle"][order].astype(np.float64)), rows["box"][order]
    follows = np.append(False, (np.diff(rows["serial"][order]) == 0) & (np.diff(rows["frame"][order]) <= 2))
    dx, dy = np.diff(box[:, :2] + box[:, 2:], axis=0, prepend=np.zeros((1, 2))).T / 2
    alone = ~rows["shared"][order]
    forwards = (dx * np.cos(angle) + dy * np.sin(angle)) / np.sqrt(rows["area"][order])
    motion = np.tanh(forwards / _HEADING.walk) * follows * alone
    turn = _HEADING.turn * np.cos(np.diff(angle, prepend=0.0)) * follows * np.where(alone, 1.0, 0.3)
    blocks = [slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(rows), _ROWS_AT_ONCE)]

    def asymmetry(block: slice) -> Floats:
        crops = rows["crop"][order[block]].astype(np.float32)
        return np.asarray((crops - crops[:, ::-1])[:, : CROP[0] // 2].reshape(len(crops), -1))

    sign, flipped = motion, np.zeros(len(rows), np.bool_)
    for _ in range(3 if len(rows) else 0):
        template = sum((sign[block] * alone[block]) @ asymmetry(block) for block in blocks[:: len(blocks) // 8 + 1])
        shape = np.concatenate([asymmetry(block) @ template for block in blocks]) * alone
        # The log odds of the shape, if it is Gaussian about plus or minus its mean.
        scatter = max(np.var(shape * np.sign(sign)), 0.1 * np.mean(shape**2), 1e-9)
        odds = 2 * shape * max(np.mean(shape * np.sign(sign)), 0.0) / scatter
        odds = np.clip(odds, -_HEADING.most, _HEADING.most) + _HEADING.forwards * motion
        _viterbi(_HEADING.frame_weight * odds, turn, np.empty(len(rows)), flipped)
        sign = np.where(flipped, -1.0, 1.0)
    flipped[order] = flipped ^ (motion @ sign < 0)
    return flipped


@lean_kernel
def _viterbi(odds: Floats, turn: Floats, lead: Floats, flipped: Bools) -> None:
    """The best path through two states. `odds` favours not flipped; `turn` favours the state before."""
    for index in range(len(odds)):
        before = lead[index - 1] if index else 0.0
        lead[index] = odds[index] + min(max(before, -abs(turn[index])), abs(turn[index])) * (
            1 if turn[index] > 0 else -1
        )
    pull = 0.0
    for index in range(len(odds) - 1, -1, -1):
        flipped[index] = lead[index] + pull < 0.0
        pull = -turn[index] if flipped[index] else turn[index]
