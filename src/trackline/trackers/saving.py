"""Saved trackers: a NumPy ``.npz`` archive of a JSON header and the engine's arrays. It holds no pickle."""

import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trackline.core.scene import DELETED
from trackline.errors import InputError
from trackline.io.output import PathLike, atomic
from trackline.trackers.clock import Clock
from trackline.trackers.engine import Engine
from trackline.trackers.views import Cost

if TYPE_CHECKING:
    from trackline.trackers.tracker import Tracker

FORMAT = 1

Arrays = dict[str, NDArray[Any]]
T = TypeVar("T", bound="Tracker")


def capture(tracker: "Tracker") -> Arrays:
    """A copy of all that a tracker would need to carry on."""
    header = {
        "format": FORMAT,
        "preset": tracker.settings.name,
        "settings": asdict(tracker.settings),
        "clock": asdict(tracker.clock),
        "points": tracker.points,
        "look_width": tracker.engine.look_width,
        "has_cost": tracker.cost is not None,
    }
    return {"header": np.array(json.dumps(header))} | {name: array.copy() for name, array in tracker.engine.stored()}


def restore(kind: type[T], arrays: Arrays, cost: Cost | None, origin: str) -> T:
    """The tracker that `capture` described. `origin` names the source in errors."""
    try:
        header = json.loads(str(arrays["header"]))
        if header["format"] > FORMAT:
            raise InputError(f"{origin} has format {header['format']}, from a newer trackline: upgrade to read it")
        if header["has_cost"] and cost is None:
            raise InputError(f"{origin} was saved with a cost function: pass it again, as load(path, cost=...)")
        tracker = kind(header["preset"], cost=cost, **header["settings"])
        tracker.clock, tracker.points = Clock(**header["clock"]), header["points"]
        tracker.engine = Engine(tracker.settings, tracker.clock.fps, header["look_width"])
        tracker.engine.reserve(len(arrays["tracks"]))
        for name, array in tracker.engine.stored():
            if (arrays[name].dtype, arrays[name].shape) != (array.dtype, array.shape):
                raise ValueError(f"{name} has the wrong layout")
            array[...] = arrays[name]
        _check(tracker.engine)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(origin, error) from None
    return tracker


def write(path: PathLike, arrays: Arrays) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read(path: PathLike) -> Arrays:
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file: give the path that Tracker.save wrote")
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, EOFError, OSError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise _damaged(str(path), error) from None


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


def _damaged(origin: str, error: Exception) -> InputError:
    return InputError(f"{origin} is damaged, or is no saved tracker ({error}): use a file that Tracker.save wrote")
