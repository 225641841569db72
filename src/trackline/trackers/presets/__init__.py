"""The presets: each picks the loop's parts and gives its paper's defaults. Only the chosen one is imported."""

from importlib import import_module

from trackline.errors import unknown
from trackline.trackers.settings import Settings

PRESETS = {
    "auto": "auto.Auto",
    "sort": "published.Sort",
    "deepsort": "published.DeepSort",
    "bytetrack": "published.ByteTrack",
    "botsort": "published.BotSort",
    "ocsort": "published.OcSort",
    "gnn": "gnn.Gnn",
    "gnn-particle": "gnn.GnnParticle",
    "rnn": "rnn.Rnn",
}


def find_preset(name: str) -> type[Settings]:
    """The settings class of a preset."""
    if not isinstance(name, str) or name.lower() not in PRESETS:
        raise unknown("tracker", name, PRESETS)
    module, attribute = PRESETS[name.lower()].split(".")
    preset: type[Settings] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return preset
