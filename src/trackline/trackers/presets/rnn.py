"""The recurrent tracker."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from trackline.checks import Score, Seconds, Share
from trackline.core.compiler.dense import LANES
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.rnn.lstm import SLOT_FEATURES
from trackline.core.matching.rnn.matcher import EXISTENCE_FEATURES, EXISTENCE_OUTPUTS, recurrent_matcher
from trackline.core.motion.recurrent import FEATURES, OUTPUTS, recurrent_motion
from trackline.io.archive import SHIPPED, Header, Shapes, Weights, load_weights
from trackline.trackers.settings import Settings
from trackline.types import Records

MODEL = "rnn"
SIZES = ("hidden", "existence_hidden", "lstm_hidden", "lstm_layers", "slots")
"""The networks' sizes, as a weights file's header names them."""


@dataclass(frozen=True, kw_only=True)
class Rnn(Settings):
    """Milan et al. 2017: recurrent networks predict, associate, update, and decide births and deaths."""

    min_score: Score = 0.5
    retention: Seconds = 2.0
    association: Literal["lstm", "hungarian"] = "lstm"
    """Who assigns detections to tracks: the LSTM, or the optimal assignment on the same distances."""
    birth: Share = 0.8
    """A track is reported while its probability of existing is at least this. Raise it to hide more false alarms."""
    death: Share = 0.1
    """An unseen track ends when that probability falls below this, or after `retention`. Lower it to wait longer."""
    max_cost: Annotated[float, -20.0, 20.0] = 3.0
    """The largest distance of a match, as a negative log-likelihood. Raise it for erratic motion."""
    weights: str | None = None
    """A file from ``trackline train rnn``, in place of the shipped weights."""

    name = "rnn"
    cost_per_nat = 0.3
    search = {"start_score": (0.1, 0.95), "birth": (0.3, 0.98), "death": (0.01, 0.5), "max_cost": (-4.0, 6.0)}
    life = {"tentative_frames": math.inf}

    def own_motion(self) -> Motion:
        return recurrent_motion(self.load()[1])

    def matcher(self, look_width: int) -> Matcher:
        header, weights = self.load()
        lstm = self.association == "lstm"
        return recurrent_matcher(weights, header["slots"], max_cost=self.max_cost, death=self.death, lstm=lstm)

    def rules(self, fps: float) -> Records:
        rules = super().rules(fps)
        rules["report_belief"] = self.birth
        return rules

    def load(self) -> tuple[Header, Weights]:
        """The header and layers of the weights in use."""
        return load_weights(SHIPPED / "rnn.npz" if self.weights is None else self.weights, MODEL, layer_shapes)


def layer_shapes(header: Header) -> Shapes:
    """The shape of each layer, for networks of the header's sizes."""
    sizes = [header[name] for name in SIZES]
    if not all(type(size) is int and size > 0 for size in sizes):
        raise ValueError(f"{', '.join(SIZES)} must be positive whole numbers")
    hidden, existence, lstm, layers, slots = sizes
    return {
        "predict_cell": _layer(FEATURES + hidden, hidden),
        "predict_head": _layer(hidden, OUTPUTS),
        "update_cell": _layer(FEATURES + hidden, hidden),
        "update_head": _layer(hidden, OUTPUTS),
        "existence_cell": _layer(EXISTENCE_FEATURES + existence, existence),
        "existence_head": _layer(existence, EXISTENCE_OUTPUTS),
        "lstm_first": _layer(SLOT_FEATURES * slots + lstm, 4 * lstm),
        "lstm_deeper": (layers - 1, *_layer(2 * lstm, 4 * lstm)),
        "lstm_head": _layer(lstm, slots + 1),
    }


def _layer(inputs: int, outputs: int) -> tuple[int, int]:
    return inputs + 1, -(-outputs // LANES) * LANES
