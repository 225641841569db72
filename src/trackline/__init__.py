"""Multi-object tracking: stable identities from a video or any detector's boxes.

Each name is imported on first use, so ``import trackline`` loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trackline import forks as forks  # registers a hook that must be in place before any fork

if TYPE_CHECKING:
    from trackline.analysis.edit import edit as edit
    from trackline.analysis.events import Events as Events
    from trackline.analysis.measure import measure as measure
    from trackline.analysis.render import render as render
    from trackline.analysis.render.overlay import Overlay as Overlay
    from trackline.analysis.report import report as report
    from trackline.errors import InputError as InputError
    from trackline.io.tables.files import read_detections as read_detections
    from trackline.io.tables.files import read_tracks as read_tracks
    from trackline.io.tables.files import write_tracks as write_tracks
    from trackline.metrics.evaluate import evaluate as evaluate
    from trackline.offline.refine import refine as refine
    from trackline.pipeline.files import track_files as track_files
    from trackline.pipeline.live import track_live as track_live
    from trackline.pipeline.track import track as track
    from trackline.privacy.anonymize import anonymize as anonymize
    from trackline.privacy.live import LiveMasker as LiveMasker
    from trackline.privacy.plan import plan_masks as plan_masks
    from trackline.tables import Detections as Detections
    from trackline.tables import Source as Source
    from trackline.tables import Tracks as Tracks
    from trackline.trackers.tracker import Tracker as Tracker
    from trackline.trackers.ultralytics import attach as attach
    from trackline.train.tune import tune as tune

__version__ = "0.2.0"

_MODULES = {
    "Detections": "tables",
    "Events": "analysis.events",
    "InputError": "errors",
    "LiveMasker": "privacy.live",
    "Overlay": "analysis.render.overlay",
    "Source": "tables",
    "Tracker": "trackers.tracker",
    "Tracks": "tables",
    "anonymize": "privacy.anonymize",
    "attach": "trackers.ultralytics",
    "edit": "analysis.edit",
    "evaluate": "metrics.evaluate",
    "measure": "analysis.measure",
    "plan_masks": "privacy.plan",
    "read_detections": "io.tables.files",
    "read_tracks": "io.tables.files",
    "refine": "offline.refine",
    "render": "analysis.render",
    "report": "analysis.report",
    "track": "pipeline.track",
    "track_files": "pipeline.files",
    "track_live": "pipeline.live",
    "tune": "train.tune",
    "write_tracks": "io.tables.files",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'trackline' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"trackline.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_MODULES)
