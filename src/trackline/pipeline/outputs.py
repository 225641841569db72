"""What files and streams both make of their tracks: events, counts and the overlay."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from trackline.io.output import PathLike, atomic, check_suffix
from trackline.pipeline.options import Options

if TYPE_CHECKING:
    from trackline.analysis.events import Event, Events
    from trackline.tables import Tracks

STDOUT = "-"

_log = logging.getLogger(__name__)


def new_events(options: Options, *, wanted: bool) -> Events | None:
    """What turns tracks into events. None if they are not `wanted` and there is no place to count at."""
    if not (wanted or options.zones or options.lines):
        return None
    from trackline.analysis.events import Events

    return Events(options.zones, options.lines, ground=options.ground)


def check_events(path: PathLike | None) -> None:
    """Refuse a name that does not suit a file of events."""
    if path is not None and path != STDOUT:
        check_suffix(path, "events", [".jsonl", ".ndjson"])


def write_events(tracks: Tracks, path: PathLike | None, options: Options) -> None:
    """Write the events of a whole sequence to `path`, if there is one, and log the counts."""
    if (events := new_events(options, wanted=path is not None)) is None:
        return
    from trackline.regions import warn_of_stray_places

    warn_of_stray_places(events.places, tracks.footage.size, tracks.box)
    text = json_lines(events.feed(tracks) + events.finish())
    if path == STDOUT:
        sys.stdout.write(text)
    elif path is not None:
        with atomic(path) as temporary:
            temporary.write_bytes(text.encode())
    log_counts(events.counts)


def json_lines(events: Iterable[Event]) -> str:
    """One JSON object a line."""
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def log_counts(counts: dict[str, dict[str, dict[str | None, int]]]) -> None:
    """Log the crossings of each line and the entries and exits of each zone: "door: in 3 (car: 2, bus: 1), out 0"."""
    for place, ways in counts.items():
        parts = []
        for way, by_class in ways.items():
            named = ", ".join(f"{name}: {count}" for name, count in by_class.items() if name is not None)
            parts.append(f"{way} {sum(by_class.values())}" + (named and f" ({named})"))
        _log.info("%s: %s.", place, ", ".join(parts))


def overlay_keywords(options: Options, style: str | None, labels: str | None) -> dict[str, Any]:
    """The keywords of `Overlay` and `render` for a run."""
    names = options.given("zones", "lines", "arenas", "ground", "scale", "unit", "fps")
    return {name: getattr(options, name) for name in names} | {"style": style or "auto", "labels": labels}
