"""How much of each labelled object the anonymiser's masks cover, and how much of the picture.

It shares no geometry with the anonymiser. Boxes are corners, and a table is anything with `frame` and `box`.
"""

import configparser
import csv
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
from PIL import Image

COVERED = 0.9
"""An object-frame leaks when less of its box than this is masked."""
PROBES = 20
"""A box is tested at this many points each way."""
CELL = 4
"""The masked area is counted in squares of this many pixels."""


def read_boxes(path):
    """A MOT file as a table. `rows` has all its columns."""
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    return SimpleNamespace(rows=rows, frame=rows[:, 0], box=np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]))


def by_frame(frame, box):
    """Each frame's boxes; a frame that has none gives an empty array."""
    order = np.argsort(frame, kind="stable")
    numbers, starts = np.unique(frame[order], return_index=True)
    return defaultdict(lambda: np.empty((0, 4)), zip(numbers.astype(int).tolist(), np.split(box[order], starts[1:])))


class Labels:
    """What must be hidden in a sequence folder: the flagged rows that are at least half visible, within the picture.

    Given `detections`, an object that none of them ever overlaps by IoU 0.3 is left out.
    """

    def __init__(self, folder, detections=None):
        (info := configparser.ConfigParser()).read(folder / "seqinfo.ini")
        self.length, *self.size = (info.getint("Sequence", key) for key in ("seqLength", "imWidth", "imHeight"))
        truth = read_boxes(folder / "gt/gt.txt")
        id, box = truth.rows[:, 1], truth.box.clip(0, self.size * 2)
        wanted = truth.rows[:, 6] != 0
        if truth.rows.shape[1] == 9:
            wanted &= truth.rows[:, 8] >= 0.5
        if detections is not None:
            found = by_frame(detections.frame, detections.box)
            seen = [row for row in np.flatnonzero(wanted) if _is_found(box[row], found[truth.frame[row]])]
            wanted &= np.isin(id, id[seen])
        wanted &= (box[:, 2:] > box[:, :2]).all(axis=1)
        self.frame, self.box = truth.frame[wanted].astype(int), box[wanted]

    def covered(self, masks):
        """The masked share of each label."""
        masks, steps = by_frame(masks.frame, masks.box), (np.arange(PROBES)[:, None] + 0.5) / PROBES
        shares = np.empty(len(self.box))
        for frame, rows in by_frame(self.frame, np.arange(len(shares))).items():
            low, high = self.box[rows, None, None, :2], self.box[rows, None, None, 2:]
            probes, over = low + steps * (high - low), masks[frame][:, None]
            inside = np.float32((over[..., :2] <= probes) & (probes <= over[..., 2:]))  # label, mask, probe, axis
            shares[rows] = (inside[..., 0].transpose(0, 2, 1) @ inside[..., 1] > 0).mean(axis=(1, 2))
        return shares

    def leaks(self, masks):
        return int((self.covered(masks) < COVERED).sum())

    def area(self, masks):
        """The mean share of the picture that is masked."""
        size = np.array(self.size) // CELL
        return sum(_paint(size, box / CELL).mean() for box in by_frame(masks.frame, masks.box).values()) / self.length

    def grown_leaks(self, detections, area):
        """The leaks of masking the detections alone, each enlarged by the one factor that masks this `area`."""
        centre = np.tile(detections.box[:, :2] + detections.box[:, 2:], 2) / 2
        factor, step = 4.25, 3.75
        for _ in range(11):
            grown = SimpleNamespace(frame=detections.frame, box=centre + factor * (detections.box - centre))
            step /= 2
            factor += step if self.area(grown) < area else -step
        return self.leaks(grown)


def score_masks(folder, masks, detections=None):
    """The scores of a sequence's masks. With the path of a detection file, also those of its enlarged boxes."""
    found = read_boxes(detections) if detections else None
    labels = Labels(folder, found)
    scores = {"object_frames": len(labels.box), "leaks": labels.leaks(masks), "area": labels.area(masks)}
    if found:
        scores |= {"detections_area": labels.area(found), "baseline_leaks": labels.grown_leaks(found, scores["area"])}
    return scores


def score_photos(folder, masks):
    """The scores of a set of photos, given a folder with a mask file for each. Labels under 16 pixels are left out."""
    labels, shares, areas = _read_csv(folder / "labels.csv"), [], []
    for path in (folder / "pictures").iterdir():
        with Image.open(path) as picture:
            hidden = _paint(picture.size, [box for box, _ in _read_csv(masks / f"{path.stem}.csv")])
        areas.append(hidden.mean())
        for box, row in labels:
            if row["file"] == path.name and max(float(row["w"]), float(row["h"])) >= 16:
                shares.append(hidden[_paint(picture.size, [box])].mean())
    exposed, partly = (sum(bool(share < least) for share in shares) for least in (0.5, COVERED))
    return {"objects": len(shares), "exposed": exposed, "partly": partly, "area": float(np.mean(areas))}


def _read_csv(path):
    rows = list(csv.DictReader(path.read_text().splitlines()))
    places = ([float(row[column]) for column in "xywh"] for row in rows)
    return [((x, y, x + w, y + h), row) for (x, y, w, h), row in zip(places, rows)]


def _paint(size, boxes):
    picture = np.zeros(size[::-1], bool)
    for x1, y1, x2, y2 in np.rint(boxes).clip(0).astype(int).tolist():
        picture[y1:y2, x1:x2] = True
    return picture


def _is_found(box, found):
    both = (np.minimum(box[2:], found[:, 2:]) - np.maximum(box[:2], found[:, :2])).clip(0).prod(axis=1)
    return (both >= 0.3 * (np.prod(box[2:] - box[:2]) + (found[:, 2:] - found[:, :2]).prod(axis=1) - both)).any()
