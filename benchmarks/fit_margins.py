"""Fit the network that sizes the masks' margins: ``python -m benchmarks.fit_margins`` writes weights/margins.npz.

With ``--held-out`` it writes nothing, and scores sequences that it did not fit. It needs PyTorch.

The loss is the planner's own aim: leaks plus a price times the area that no other mask covers,
at prices drawn from the whole range.
"""

import sys
from dataclasses import dataclass

import numpy as np
import torch

from benchmarks.harness import DATA
from benchmarks.privacy import print_full
from trackline.boxes import OUTWARD, areas, clip, extents, grow
from trackline.io.tables.dataset import find_sequences
from trackline.io.tables.files import read_detections, read_truth
from trackline.io.weights import SHIPPED, save_weights
from trackline.privacy.plan import margins
from trackline.privacy.plan.area import crowding
from trackline.privacy.plan.candidates import list_candidates
from trackline.privacy.plan.link import link_detections
from trackline.privacy.settings import CONFIDENT, MaskSettings
from trackline.privacy.validate import prepared

SETS = [
    ("kitti-car", "rrc", 2),
    ("kitti-car", "yolox", 1),
    ("kitti-ped", "rrc", 1.5),
    ("kitti-ped", "yolox", 1),
    ("mot17-val", "frcnn", 2),
    ("mot17-val", "yolox", 2),
    ("mot17-val", "sdp", 1),
    ("mot17-train", "frcnn", 1),
    ("mot15", "frcnn", 1),
]
"""Data set, detector and weight."""
SETTINGS = MaskSettings().filled(pixels=False)
NO_CUTS = np.zeros(0, np.int64)
WIDTH, RIVALS, CELLS, BATCH = 32, 3, 8, 512
NOISE = 0.1
"""Added to the inputs, so that the network cannot learn single tracks by heart."""


def fold_of(name):
    """Which half a sequence belongs to. The halves share no footage."""
    first = "0002 0004 0006 0012 0019 MOT17-04 MOT17-05 MOT17-10 ETH-Pedcross2 ADL-Rundle-8 TUD-Campus TUD-Stadtmitte"
    return int(name in first.split())


def load_examples(sets=SETS):
    """(set number, fold, columns) for each sequence."""
    for number, (name, detector, _) in enumerate(sets):
        for sequence in find_sequences(DATA / "boxes" / name):
            if len(detections := read_detections(sequence.detections(detector))):
                yield number, fold_of(sequence.name), _columns(detections, read_truth(sequence.truth))


def _columns(detections, truth):
    seen = link_detections(prepared(detections, SETTINGS), NO_CUTS)
    found, size = list_candidates(seen, NO_CUTS, SETTINGS), seen.footage.size
    solid = (found.before == found.after) & (seen.score[found.before] >= CONFIDENT)
    boxes = {
        **dict(zip(("common", "edges"), found.describe(slice(None)))),
        "required": found.required,
        "log_relative_area": margins.log_relative_areas(found, seen),
        "least": np.where(found.required[:, None], (found.least - found.box) * OUTWARD / extents(found.box), -1),
        "room": ((0, 0, *size) - found.box) * OUTWARD / extents(found.box),
        "free": 1.02 - crowding(found.frame, grow(found.box, 0.08), 1.0 * solid),
        "box": found.box,
    }
    truth = truth.take((truth.score != 0) & (truth.extra.get("visibility", 1) >= 0.5))
    objects, rivals, bare = clip(truth.box, size), [], []
    objects, frames = objects[areas(objects) > 0], truth.frame[areas(objects) > 0]
    probes = (np.arange(2 * CELLS) + 0.5) / (2 * CELLS)
    for frame in np.unique(frames):
        here, rows = objects[frames == frame], np.flatnonzero(found.frame == frame)
        needed = ((here[:, None] - found.box[rows]) * OUTWARD / extents(found.box[rows])).max(axis=2)
        needed = np.pad(needed, ((0, 0), (0, RIVALS)), constant_values=9)
        nearest = np.argsort(needed, axis=1)[:, :RIVALS]
        rivals.append(
            np.where(np.take_along_axis(needed, nearest, 1) < 1.3, np.append(rows, [-1] * RIVALS)[nearest], -1)
        )
        sure = found.least[rows[found.required[rows]]][None, :, :, None]
        x, y = ((here[:, [k]] + probes * extents(here)[:, [k]])[:, None] for k in (0, 1))
        in_x, in_y = (x >= sure[:, :, 0]) & (x <= sure[:, :, 2]), (y >= sure[:, :, 1]) & (y <= sure[:, :, 3])
        open_ = (1.0 * in_x).transpose(0, 2, 1) @ in_y == 0
        bare.append(open_.reshape(-1, CELLS, 2, CELLS, 2).mean(axis=(2, 4)) / CELLS**2)
    rivals, bare = np.vstack(rivals), np.vstack(bare)
    at_risk = (bare.sum(axis=(1, 2)) > 0.05) & (rivals[:, 0] >= 0)
    objects = objects[np.argsort(frames, kind="stable")]
    return boxes, {"object": objects[at_risk], "rivals": rivals[at_risk], "bare": bare[at_risk]}


@dataclass
class Pool:
    """The candidates and the objects at risk of all sequences, with the weight of each in the loss."""

    boxes: dict
    objects: dict

    @classmethod
    def of(cls, examples):
        """A long sequence counts as the root of its length, so that one recording does not decide a set."""
        boxes, objects, start = [], [], 0
        for number, _, (box, found) in examples:
            count = len(box["box"])
            weight = SETS[number][2] / count**0.5 / sum(len(e[2][0]["box"]) ** 0.5 for e in examples if e[0] == number)
            rivals = np.where(found["rivals"] < 0, -1, found["rivals"] + start)
            boxes.append(box | {"weight": np.full(count, weight)})
            objects.append(found | {"rivals": rivals, "weight": np.full(len(rivals), weight)})
            start += count
        return cls(
            *({name: _tensor([part[name] for part in parts]) for name in parts[0]} for parts in (boxes, objects))
        )


def _tensor(parts):
    column = torch.from_numpy(np.concatenate(parts))
    return column.float() if column.is_floating_point() else column


def _decide(weights, boxes, rows, log_lambda, softness):
    """The chance that each box is masked, and its margins."""
    common, edges = boxes["common"][rows], boxes["edges"][rows]
    blur = NOISE * torch.randn_like(common), NOISE / 3 * torch.randn_like(edges)
    outputs = margins.forward(weights, common + blur[0], edges + blur[1])
    log_lambda = log_lambda + boxes["log_relative_area"][rows]
    chance = torch.sigmoid((margins.max_log_lambda(outputs) - log_lambda) / (4 * softness)).where(
        ~boxes["required"][rows], 1.0
    )
    wanted = margins.margins_at(outputs, log_lambda)
    floored = torch.maximum(wanted, boxes["least"][rows])
    return chance, floored + 0.05 * (wanted - wanted.detach()) * (floored > wanted) * softness


def _leaks(weights, pool, picked, log_lambda, softness):
    rivals, target = pool.objects["rivals"][picked], pool.objects["object"][picked, None]
    real = rivals >= 0
    rows = rivals[real]
    chance, margin = _decide(weights, pool.boxes, rows, log_lambda[:, None].expand(rivals.shape)[real], softness)
    box, target = pool.boxes["box"][rows], target.expand(-1, RIVALS, 4)[real]
    mask = box + torch.tensor(OUTWARD).float() * margin * (box[:, 2:] - box[:, :2]).repeat(1, 2)
    mask = (mask - target[:, :2].repeat(1, 2)) / (target[:, 2:] - target[:, :2]).repeat(1, 2) * CELLS
    inside = (mask[..., None] - torch.arange(CELLS)).clip(0, 1)
    bare = pool.objects["bare"][picked, None].expand(-1, RIVALS, -1, -1)[real]
    shown = (bare * (1 - (inside[:, 2] - inside[:, 0])[:, :, None] * (inside[:, 3] - inside[:, 1])[:, None])).sum(
        (1, 2)
    )
    hidden = torch.sigmoid(-torch.log((shown + 0.05) / 0.145) / softness)
    return (1 - torch.zeros(rivals.shape).masked_scatter(real, chance * hidden)).prod(1)


def _area(weights, pool, rows, log_lambda, softness):
    chance, margin = _decide(weights, pool.boxes, rows, log_lambda, softness)
    margin, free = torch.minimum(margin, pool.boxes["room"][rows]), pool.boxes["free"][rows]
    sides = (1 + margin[:, :2] + margin[:, 2:]).clip(min=0)
    strips = margin * (1 + sides.flip(1).repeat(1, 2)) / 2
    return (
        chance
        * (free[:, 0] + (strips * free[:, 1:]).sum(1)).clip(min=0)
        * (log_lambda + pool.boxes["log_relative_area"][rows]).exp()
    )


def fit(examples, steps=1500):
    """The weights that do best on these examples."""
    torch.manual_seed(0)
    pool = Pool.of(examples)
    common, edges = pool.boxes["common"].shape[1], pool.boxes["edges"].shape[2]
    shapes = {"own": edges, "opposite": edges, "common": common, "side": 3, "second": WIDTH, "whole": WIDTH}
    weights = {name: torch.randn(rows, WIDTH) * 0.15 for name, rows in shapes.items()}
    weights |= {
        "bias": torch.zeros(WIDTH),
        "last": torch.randn(WIDTH, 3) * 0.03,
        "level": torch.tensor([0.6, 0.25, -0.7]),
    }
    optimiser = torch.optim.AdamW([tensor.requires_grad_() for tensor in weights.values()], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps, pct_start=0.1)
    # Boxes are drawn in proportion to the root of their cost, which steadies the gradient.
    odds = (pool.boxes["log_relative_area"] / 2).exp()
    box_odds, object_odds = pool.boxes["weight"] * odds, pool.objects["weight"]
    all_rows, all_picks = (torch.multinomial(w, steps * BATCH, True).view(steps, -1) for w in (box_odds, object_odds))
    for step, (rows, picked) in enumerate(zip(all_rows, all_picks)):
        softness, log_lambda = 0.35 - 0.2 * step / steps, torch.linspace(-7.5, -2.0, BATCH)
        leaks = object_odds.sum() * _leaks(weights, pool, picked, log_lambda, softness)
        area = box_odds.sum() * _area(weights, pool, rows, log_lambda, softness) / odds[rows]
        optimiser.zero_grad()
        ((leaks + area) * (-log_lambda / 2).exp()).mean().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimiser.step()
        schedule.step()
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}


def print_held_out(examples):
    """Score each half of the sequences with a network fitted on the other half."""
    weights = [fit([example for example in examples if example[1] != fold]) for fold in (0, 1)]

    def plan(sequence, path):
        seen = link_detections(prepared(read_detections(path), SETTINGS), NO_CUTS)
        return margins.plan_full(seen, NO_CUTS, SETTINGS, weights[fold_of(sequence.name)])

    print_full(plan)


if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[1:] == ["--held-out"]:
        print_held_out(list(load_examples()))
    else:
        save_weights(SHIPPED / f"{margins.MODEL}.npz", margins.MODEL, fit(list(load_examples())))
