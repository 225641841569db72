"""A tracker as a header and arrays, for files and for pickling."""

from copy import copy
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from trackline.core.scene import DELETED
from trackline.errors import InputError
from trackline.io.archive import Arrays, Header, damaged
from trackline.trackers.clock import Clock
from trackline.trackers.engine import Engine, ShapeLayout
from trackline.trackers.views import Cost

if TYPE_CHECKING:
    from trackline.trackers.tracker import Tracker

KIND, FORMAT = "tracker state", 2

_FORMAT_1_NAMES = {
    "matcher.per_track_look": "matcher.per_track_embedding",
    "shake_x": "shift_variance_x",
    "shake_y": "shift_variance_y",
}
"""The arrays and record fields that format 1 names otherwise."""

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
        if header.get("format", 1) == 1:  # a pickle of format 1 does not state it
            arrays = _from_format_1(arrays)
        tracker = kind(header["preset"], cost=cost, **header["settings"])
        tracker.clock, tracker.points = Clock(**header["clock"]), header["points"]
        tracker.engine = Engine(tracker.settings, tracker.clock.fps, header["look_width"])
        if shapes := header.get("shapes"):
            tracker.engine.change_matcher(tracker.settings, header["look_width"], ShapeLayout(*shapes))
        tracker.reader = replace(tracker.reader, **header.get("reader", {}))
        tracker.engine.reserve(len(arrays["tracks"]))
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


def _from_format_1(arrays: Arrays) -> Arrays:
    """The arrays of format 1, under today's names."""
    renamed = {_FORMAT_1_NAMES.get(name, name): array.view(copy(array.dtype)) for name, array in arrays.items()}
    for array in renamed.values():
        if array.dtype.names:
            array.dtype.names = tuple(_FORMAT_1_NAMES.get(name, name) for name in array.dtype.names)
    return renamed


def _check(engine: Engine) -> None:
    """The loop trusts its indices, so a file's must be in range."""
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
