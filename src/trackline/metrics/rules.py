"""The benchmarks' rules: which true rows are scored, and which found rows are ignored."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from trackline.core.table_matching import COVER
from trackline.errors import InputError, unknown
from trackline.io.tables.rows import classes_named
from trackline.io.tables.writers import MOTS_CLASSES, mots_classes, with_benchmark_classes
from trackline.metrics.pairs import EPSILON, list_pairs
from trackline.rle import Runs
from trackline.tables import Source, Tracks
from trackline.types import Bools

RULES = ("mot15", "mot17", "mot20", "kitti", "visdrone", "mots")

_log = logging.getLogger(__name__)

_PEDESTRIAN = 1
_DISTRACTORS = {"mot17": [2, 7, 8, 12], "mot20": [2, 6, 7, 8, 12]}
_KITTI_LOOKALIKES = {"car": ("van",), "pedestrian": ("person", "person_sitting")}
_KITTI_MIN_HEIGHT = 25


@dataclass(frozen=True)
class Selection:
    """What the rules make of each true row, for one class."""

    name: str | None
    """The class; `None` scores all rows together."""
    matched: Bools
    """The rows that found boxes are matched to, before any is removed."""
    scored: Bools
    distractor: Bools


def choose_rules(truth: Tracks, name: str, only_class: str | None) -> str:
    """The rules of the benchmark whose columns or classes the truth has; else MOT15's, which know no classes."""
    if truth.masks is not None:
        return "mots"
    if {"truncation", "occlusion"} <= truth.extra.keys() and not truth.class_names:
        return "visdrone"
    if {"truncated", "occluded"} <= truth.extra.keys() and classes_named(truth, *_KITTI_LOOKALIKES, "dontcare"):
        return "kitti"
    # Other classes that are flagged as scored are the user's own: MOT17 flags only pedestrians.
    flagged = truth.class_id[_flagged(truth)]
    is_mot = np.isin(flagged, [_PEDESTRIAN, 7, 8, 12]).all() and (_PEDESTRIAN in flagged or not len(flagged))
    if truth.class_names or not is_mot or only_class not in (None, str(_PEDESTRIAN)):
        return "mot15"
    return "mot20" if "MOT20" in name.upper() else "mot17"


def select_truth(truth: Tracks, origin: str, rules: str, only_class: str | None) -> list[Selection]:
    """One selection per class that is scored apart."""
    if rules not in RULES:
        raise unknown("rules", rules, RULES)
    if rules == "kitti":
        return [_select_kitti(truth, origin, name) for name in ([only_class] if only_class else _KITTI_LOOKALIKES)]
    flagged = _flagged(truth)
    if only_class is not None and (truth.class_id < 0).all():
        _log.warning("%s has no classes, so all its rows are scored as class %s", origin, only_class)
    if rules == "mots" and only_class is None and classes_named(truth, *MOTS_CLASSES):
        own = {name: flagged & of_class(truth, name) for name in MOTS_CLASSES}
        if (own["car"] | own["pedestrian"] | ~flagged).all():
            return [Selection(name, rows, rows, np.zeros(len(truth), bool)) for name, rows in own.items()]
    if rules not in _DISTRACTORS:
        scored = flagged & of_class(truth, only_class)
        return [Selection(only_class, scored, scored, np.zeros(len(truth), bool))]
    scored = flagged & of_class(truth, only_class or str(_PEDESTRIAN))
    if only_class is None and (dropped := np.count_nonzero(flagged & ~scored)):
        _log.warning(
            "%s: %s leaves out %d rows that are not class 1; --rules mot15 scores them", origin, rules, dropped
        )
    distractor = np.isin(truth.class_id, _DISTRACTORS[rules]) & ~scored
    return [Selection(only_class, np.ones(len(truth), bool), scored, distractor)]


def of_class(table: Tracks, name: str | None) -> Bools:
    """The rows of the class with this lower-case name or number. All rows, for no name or a table with no classes."""
    if name is None or (table.class_id < 0).all():
        return np.ones(len(table), bool)
    return np.isin(table.class_id, classes_named(table, name) or ([int(name)] if name.isdecimal() else []))


def in_benchmark_terms(table: Tracks, rules: str) -> Tracks:
    """The table with its classes named as the rules name them."""
    if rules == "mots" and np.isin(classes := mots_classes(table), (1, 2))[_flagged(table)].all():
        return replace(table, class_id=np.where(classes <= 2, classes, 0), class_names=("", *MOTS_CLASSES))
    return with_benchmark_classes(table) if rules in ("kitti", "mots") else table


def find_excused(truth: Tracks, found: Tracks, rules: str) -> Bools:
    """The found rows that are ignored unless they match: those more than half inside a region to ignore.

    KITTI also ignores boxes that are 25 pixels high or less.
    """
    excused = np.zeros(len(found), bool)
    if rules not in ("kitti", "visdrone", "mots"):
        return excused
    if rules == "kitti":
        excused = found.box[:, 3] - found.box[:, 1] <= _KITTI_MIN_HEIGHT + EPSILON
    regions = truth.take(
        np.isin(truth.class_id, classes_named(truth, "dontcare")) if rules == "kitti" else ~_flagged(truth)
    )
    batches = list_pairs(regions.frame, regions.box, found.frame, found.box, COVER)
    if rules == "mots":
        masks, region_masks, inside = Runs.parse(found["mask"]), Runs.parse(regions["mask"]), np.zeros(len(found))
        for pairs in batches:
            inside += np.bincount(pairs.found, masks.intersections(pairs.found, region_masks, pairs.true), len(found))
        return np.asarray(2 * inside > masks.areas())
    for pairs in batches:
        excused[pairs.found[pairs.similarity > 0.5 + EPSILON]] = True
    return excused


def _flagged(truth: Tracks) -> Bools:
    """The true rows that are flagged to be scored. The flag is in the column where a result has its score."""
    return np.asarray((truth.score != 0) | (truth.source != Source.DETECTED))


def _select_kitti(truth: Tracks, origin: str, name: str) -> Selection:
    if len(truth) and not {"truncated", "occluded"} <= truth.extra.keys():
        raise InputError(f"{origin} has no truncated and occluded columns, which KITTI's rules need: choose others")
    own = np.isin(truth.class_id, classes_named(truth, name))
    matched = own | np.isin(truth.class_id, classes_named(truth, *_KITTI_LOOKALIKES.get(name, ())))
    # TrackEval reads both as whole numbers.
    scored = own & (truth.extra.get("occluded", np.zeros(0)) < 3) & (truth.extra.get("truncated", np.zeros(0)) < 1)
    return Selection(name, matched, scored, matched & ~scored)
