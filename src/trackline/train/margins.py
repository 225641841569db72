"""Fit the network that sizes the masks' margins. It needs PyTorch.

The loss is the planner's own aim, made smooth: leaks plus lambda times the area that no other mask covers, for values
of lambda from the whole range.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trackline.boxes import OUTWARD, areas, clip, extents, grow
from trackline.io.archive import save_weights
from trackline.io.output import PathLike
from trackline.privacy.plan import margins
from trackline.privacy.plan.area import crowding
from trackline.privacy.plan.candidates import Candidates, list_candidates
from trackline.privacy.plan.link import link_detections
from trackline.privacy.settings import CONFIDENT, MaskSettings
from trackline.privacy.validate import prepared
from trackline.progress import progress
from trackline.tables import Detections, Tracks
from trackline.train.association.clips import draw_clip, read_sources
from trackline.types import Floats, Ints

Columns = dict[str, NDArray[Any]]

_SETTINGS = MaskSettings().filled(pixels=False)
_WIDTH, _BATCH = 32, 512
_RIVALS = 3
"""How many of the nearest candidates may cover an object."""
_CELLS = 8
"""An object's uncovered part is measured on a grid of this many cells a side."""
_NOISE = 0.1
"""Added to the inputs, so that the network cannot memorise single tracks."""


class Pool(NamedTuple):
    """The examples of all clips. Each row has a `weight` in the loss."""

    boxes: dict[str, Tensor]
    """A row for each candidate."""
    objects: dict[str, Tensor]
    """A row for each true box that the required masks leave partly uncovered."""


def train_margins(
    out: PathLike,
    datasets: Iterable[PathLike] = (),
    *,
    simulated: float = 0.7,
    clips: int = 240,
    steps: int = 2000,
    seed: int = 0,
) -> None:
    """Fit the margin network and write its weights.

    Parameters
    ----------
    datasets
        Folders of MOT sequences with ``gt/`` and ``det/``. With none, all clips are simulated.
    simulated
        The share of the `clips` that are simulated.
    steps
        Optimiser steps.
    """
    sources, rng = read_sources(datasets), np.random.default_rng(seed)
    drawn = (draw_clip(sources, simulated, rng) for _ in progress(range(clips), "Drawing clips", clips))
    examples = [_example(one.detections, one.truth) for one in drawn if len(one.detections) > 50]
    weights = _fit(_pooled([example for example in examples if example]), steps, seed)
    save_weights(out, margins.MODEL, weights, simulated=simulated, clips=clips, steps=steps, seed=seed)


def _example(detections: Detections, truth: Tracks) -> tuple[Columns, Columns] | None:
    no_cuts, size = np.zeros(0, np.int64), detections.footage.size
    seen = link_detections(prepared(detections, _SETTINGS), no_cuts)
    truth = truth.take((truth.score >= 0.5) & (truth.extra.get("visibility", 1) >= 0.5))
    truth = truth.take(areas(clip(truth.box, size)) > 0)
    if not (len(seen) and len(truth)):
        return None
    found = list_candidates(seen, no_cuts, _SETTINGS)
    solid, sides = (found.before == found.after) & (seen.score[found.before] >= CONFIDENT), extents(found.box)
    boxes = {
        **dict(zip(("common", "edges"), found.describe(slice(None)))),
        "required": found.required,
        "log_relative_area": margins.log_relative_areas(found, seen),
        "least": np.where(found.required[:, None], (found.least - found.box) * OUTWARD / sides, -1),
        "room": (np.array([0, 0, *size]) - found.box) * OUTWARD / sides if size else np.full(sides.shape, 9.0),
        "free": 1.02 - crowding(found.frame, grow(found.box, 0.08), solid.astype(np.float64)),
        "box": found.box,
    }
    return boxes, _objects_at_risk(truth.frame, clip(truth.box, size), found)


def _objects_at_risk(frames: Ints, objects: Floats, found: Candidates) -> Columns:
    """The true boxes, in frame order, that need more than the required masks: their `rivals` and `bare` cells."""
    rivals, bare, probes = [], [], (np.arange(2 * _CELLS) + 0.5) / (2 * _CELLS)
    for frame in np.unique(frames):
        here, rows = objects[frames == frame], np.flatnonzero(found.frame == frame)
        needed = ((here[:, None] - found.box[rows]) * OUTWARD / extents(found.box[rows])).max(axis=2)
        needed = np.hstack([needed, np.full((len(here), _RIVALS), 9)])
        nearest = np.argsort(needed, axis=1)[:, :_RIVALS]
        reachable = np.take_along_axis(needed, nearest, 1) < 1.3
        rivals.append(np.where(reachable, np.append(rows, [-1] * _RIVALS)[nearest], -1))
        sure = found.least[rows[found.required[rows]]][None, :, :, None]
        x, y = ((here[:, [k]] + probes * extents(here)[:, [k]])[:, None] for k in (0, 1))
        in_x, in_y = (x >= sure[:, :, 0]) & (x <= sure[:, :, 2]), (y >= sure[:, :, 1]) & (y <= sure[:, :, 3])
        uncovered = (1.0 * in_x).transpose(0, 2, 1) @ in_y == 0
        bare.append(uncovered.reshape(-1, _CELLS, 2, _CELLS, 2).mean(axis=(2, 4)) / _CELLS**2)
    columns = {"object": objects, "rivals": np.vstack(rivals), "bare": np.vstack(bare)}
    at_risk = (columns["bare"].sum(axis=(1, 2)) > 0.05) & (columns["rivals"][:, 0] >= 0)
    return {name: column[at_risk] for name, column in columns.items()}


def _pooled(examples: list[tuple[Columns, Columns]]) -> Pool:
    """The examples of all clips. A clip weighs the root of its length, so that long ones do not dominate."""
    boxes, objects, start = [], [], 0
    total = sum(len(box["box"]) ** 0.5 for box, _ in examples)
    for box, found in examples:
        count, rivals = len(box["box"]), np.where(found["rivals"] < 0, -1, found["rivals"] + start)
        boxes.append(box | {"weight": np.full(count, count**-0.5 / total)})
        objects.append(found | {"rivals": rivals, "weight": np.full(len(rivals), count**-0.5 / total)})
        start += count
    return Pool(*({name: _tensor([part[name] for part in parts]) for name in parts[0]} for parts in (boxes, objects)))


def _tensor(parts: list[NDArray[Any]]) -> Tensor:
    column = torch.from_numpy(np.concatenate(parts))
    return column.float() if column.is_floating_point() else column


def _decide(
    weights: margins.Weights, boxes: dict[str, Tensor], rows: Tensor, log_lambda: Tensor, softness: float
) -> tuple[Tensor, Tensor]:
    """The chance that each box is masked, and its margins."""
    common, edges = boxes["common"][rows], boxes["edges"][rows]
    blur = _NOISE * torch.randn_like(common), _NOISE / 3 * torch.randn_like(edges)
    outputs = margins.forward(weights, common + blur[0], edges + blur[1])
    log_lambda = log_lambda + boxes["log_relative_area"][rows]
    chance = torch.sigmoid((margins.max_log_lambda(outputs) - log_lambda) / (4 * softness)).where(
        ~boxes["required"][rows], 1.0
    )
    wanted = margins.margins_at(outputs, log_lambda)
    floored = torch.maximum(wanted, boxes["least"][rows])
    return chance, floored + 0.05 * (wanted - wanted.detach()) * (floored > wanted) * softness


def _leaks(weights: margins.Weights, pool: Pool, picked: Tensor, log_lambda: Tensor, softness: float) -> Tensor:
    """The chance that each picked object leaks: that none of its rivals is masked and covers nine tenths of it."""
    rivals, target = pool.objects["rivals"][picked], pool.objects["object"][picked, None]
    real = rivals >= 0
    rows = rivals[real]
    chance, margin = _decide(weights, pool.boxes, rows, log_lambda[:, None].expand(rivals.shape)[real], softness)
    box, target = pool.boxes["box"][rows], target.expand(-1, _RIVALS, 4)[real]
    mask = box + torch.tensor(OUTWARD).float() * margin * (box[:, 2:] - box[:, :2]).repeat(1, 2)
    mask = (mask - target[:, :2].repeat(1, 2)) / (target[:, 2:] - target[:, :2]).repeat(1, 2) * _CELLS
    inside = (mask[..., None] - torch.arange(_CELLS)).clip(0, 1)
    bare = pool.objects["bare"][picked, None].expand(-1, _RIVALS, -1, -1)[real]
    shown = (bare * (1 - (inside[:, 2] - inside[:, 0])[:, :, None] * (inside[:, 3] - inside[:, 1])[:, None])).sum(
        (1, 2)
    )
    hidden = torch.sigmoid(-torch.log((shown + 0.05) / 0.145) / softness)
    return (1 - torch.zeros(rivals.shape).masked_scatter(real, chance * hidden)).prod(1)


def _area(weights: margins.Weights, pool: Pool, rows: Tensor, log_lambda: Tensor, softness: float) -> Tensor:
    """Lambda times the expected area that each box's mask adds to the others."""
    chance, margin = _decide(weights, pool.boxes, rows, log_lambda, softness)
    margin, free = torch.minimum(margin, pool.boxes["room"][rows]), pool.boxes["free"][rows]
    sides = (1 + margin[:, :2] + margin[:, 2:]).clip(min=0)
    strips = margin * (1 + sides.flip(1).repeat(1, 2)) / 2
    return (
        chance
        * (free[:, 0] + (strips * free[:, 1:]).sum(1)).clip(min=0)
        * (log_lambda + pool.boxes["log_relative_area"][rows]).exp()
    )


def _fit(pool: Pool, steps: int, seed: int) -> margins.Weights:
    torch.manual_seed(seed)
    common, edges = pool.boxes["common"].shape[1], pool.boxes["edges"].shape[2]
    shapes = {"own": edges, "opposite": edges, "common": common, "side": 3, "second": _WIDTH, "whole": _WIDTH}
    weights = {name: torch.randn(rows, _WIDTH) * 0.15 for name, rows in shapes.items()}
    weights |= {
        "bias": torch.zeros(_WIDTH),
        "last": torch.randn(_WIDTH, 3) * 0.03,
        "level": torch.tensor([0.6, 0.25, -0.7]),
    }
    optimiser = torch.optim.AdamW([tensor.requires_grad_() for tensor in weights.values()], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps, pct_start=0.1)
    # Boxes are drawn in proportion to the root of their cost, which steadies the gradient.
    odds = (pool.boxes["log_relative_area"] / 2).exp()
    box_odds, object_odds = pool.boxes["weight"] * odds, pool.objects["weight"]
    all_rows, all_picks = (torch.multinomial(w, steps * _BATCH, True).view(steps, -1) for w in (box_odds, object_odds))
    for step, (rows, picked) in enumerate(progress(zip(all_rows, all_picks), "Fitting", steps)):
        softness, log_lambda = 0.35 - 0.2 * step / steps, torch.linspace(-7.5, -2.0, _BATCH)
        leaks = object_odds.sum() * _leaks(weights, pool, picked, log_lambda, softness)
        area = box_odds.sum() * _area(weights, pool, rows, log_lambda, softness) / odds[rows]
        optimiser.zero_grad()
        ((leaks + area) * (-log_lambda / 2).exp()).mean().backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimiser.step()
        schedule.step()
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}
