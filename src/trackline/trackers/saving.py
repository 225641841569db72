"""A tracker as a header and arrays, for files and for pickling."""

from copy import copy
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name, structured_to_unstructured

from trackline.core.matching.learned.history import BIRTH, ERROR
from trackline.core.scene import DELETED
from trackline.errors import InputError
from trackline.io.archive import Arrays, Header, damaged
from trackline.trackers.clock import Clock
from trackline.trackers.engine import Engine, ShapeLayout
from trackline.trackers.views import Cost, columns

if TYPE_CHECKING:
    from trackline.trackers.tracker import Tracker

KIND, FORMAT = "tracker state", 2

_FORMAT_1_NAMES = {
    "matcher.per_track_look": "matcher.per_track_embedding",
    "shake_x": "shift_variance_x",
    "shake_y": "shift_variance_y",
    "matcher.per_track_looks": "matcher.per_track_embeddings",
    "matcher.per_track_held": "matcher.per_track_appearance",
    **{f"fast_{axis}": f"v{axis}_fast" for axis in "xy"},
    **{f"slow_{axis}": f"v{axis}_slow" for axis in "xy"},
    **{f"calm_{axis}": f"v{axis}_alpha_beta" for axis in "xy"},
    **{f"doubt_{axis}": f"log_sigma_{axis}" for axis in "xy"},
}
"""The arrays and record fields that format 1 names otherwise."""

_NEW_IN_FORMAT_2 = {
    "motion.per_track_behind",
    *(f"matcher.per_track_{name}" for name in ("trail", "outputs")),
    *(f"matcher.memory_{name}" for name in ("score_groups", "confusion", "places", "gallery", "gallery_embeddings")),
}
_WIDER_IN_FORMAT_2 = {"state", "matcher.memory", "matcher.per_track", "matcher.per_track_appearance"}
"""The default tracker's records that have gained fields."""

_USUAL_ERROR = 0.04  # of a predicted edge, as a share of the size

T = TypeVar("T", bound="Tracker")


def capture(tracker: "Tracker") -> tuple[Header, Arrays]:
    """A copy of all that a tracker needs to carry on."""
    header = {
        "format": FORMAT,
        "preset": tracker.settings.name,
        "settings": asdict(tracker.settings),
        "clock": tracker.clock._asdict(),
        "points": tracker.points,
        "look_width": tracker.engine.look_width,
        "shapes": tracker.engine.shapes,
        "reader": asdict(tracker.reader),
        "has_cost": tracker.cost is not None,
    }
    return header, {
        name: array.copy() for name, array in [*tracker.engine.stored(), *tracker.image_cues.stored().items()]
    }


def restore(kind: type[T], header: Header, arrays: Arrays, cost: Cost | None, origin: str) -> T:
    """The tracker that `capture` described. `origin` names the source in errors."""
    try:
        if header["has_cost"] and cost is None:
            raise InputError(f"{origin} was saved with a cost function: pass it again, as load(path, cost=...)")
        tracker = kind(header["preset"], cost=cost, **header["settings"])
        tracker.clock, tracker.points = Clock(**header["clock"]), header["points"]
        tracker.engine = Engine(tracker.settings, tracker.clock.fps, header["look_width"])
        if shapes := header.get("shapes"):
            tracker.engine.change_matcher(tracker.settings, header["look_width"], ShapeLayout(*shapes))
        tracker.reader = replace(tracker.reader, **header.get("reader", {}))
        tracker.engine.reserve(len(arrays["tracks"]))
        if header.get("format", 1) == 1:  # a pickle of format 1 does not state it
            arrays = _from_format_1(arrays, dict(tracker.engine.stored()), header["preset"])
        for name, array in tracker.engine.stored():
            if (arrays[name].dtype, arrays[name].shape) != (array.dtype, array.shape):
                raise ValueError(f"{name} has the wrong layout")
            array[...] = arrays[name]
        tracker.image_cues.restore(arrays)
        _check(tracker.engine)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(origin, KIND, error) from None
    return tracker


def _from_format_1(arrays: Arrays, fresh: Arrays, preset: str) -> Arrays:
    """The arrays of format 1 in today's layout. What that format lacks comes from `fresh`, a new tracker's arrays."""
    renamed = {_FORMAT_1_NAMES.get(name, name): array.view(copy(array.dtype)) for name, array in arrays.items()}
    for array in renamed.values():
        if array.dtype.names:
            array.dtype.names = tuple(_FORMAT_1_NAMES.get(name, name) for name in array.dtype.names)
    if (bank := "motion.per_track_covariance") in renamed:  # it had a record per model
        renamed[bank] = structured_to_unstructured(renamed[bank]).swapaxes(1, 2)
    renamed |= {name: fresh[name] for name in _NEW_IN_FORMAT_2 & fresh.keys()}
    for name in _WIDER_IN_FORMAT_2 & fresh.keys() if preset == "auto" else {"state"}:
        assign_fields_by_name(fresh[name], renamed[name], zero_unassigned=False)
        renamed[name] = fresh[name]
    if preset == "auto":
        _complete_default(renamed)
    return renamed


def _complete_default(arrays: Arrays) -> None:
    """Give the fields that the default tracker has gained the values that the older ones imply."""
    tracks, histories, trails = arrays["tracks"], arrays["matcher.per_track"], arrays["matcher.per_track_trail"]
    state, stats, seconds = arrays["state"][0], arrays["matcher.memory"], arrays["state"]["seconds"]
    live = tracks[: state["tracks"]]
    seen = np.count_nonzero((live["id"] > 0) & (live["misses"] == 0))
    stats["present"] = stats["peak"] = stats["headcount"] = stats["group"] = seen
    stats["seconds"], stats["track_seconds"] = state["frames"] * seconds, seen * state["frames"] * seconds
    trails[:, ERROR], histories["ids_mark"] = _USUAL_ERROR, state["ids"]
    trails[live["slot"], BIRTH, :2] = -columns(live, "vx", "vy") * live["age"][:, None] * seconds
    histories["hits"][tracks["slot"]] = np.maximum(tracks["hits"], 1)
    histories["last_class"][tracks["slot"]] = tracks["class_id"]
    histories["long_score"], histories["hit_rate"] = histories["score"], 1.0
    histories["sigma_x"], histories["sigma_y"] = np.exp(histories["log_sigma_x"]), np.exp(histories["log_sigma_y"])


def _check(engine: Engine) -> None:
    """Raise `ValueError` if a loaded index is out of range, since the loop does not check bounds."""
    tracks, state = engine.scene.tracks, engine.state
    if not (
        0 <= state["tracks"] <= len(tracks)
        and state["step"] == state["phase"] == 0
        and np.array_equal(np.sort(tracks["slot"]), np.arange(len(tracks)))
        and np.isin(engine.tracks["status"], range(DELETED)).all()
        and (np.abs(tracks["match"]) < len(tracks)).all()
        and 0 <= engine.gauge["samples"][0] <= len(engine.samples)
    ):
        raise ValueError("its tracks are inconsistent")
