"""The default tracker."""

from dataclasses import dataclass

import numpy as np

from trackline.checks import Amount, Score
from trackline.core.arrays import record
from trackline.core.matching.learned.features import BOX_FEATURES, PAIR_FEATURES
from trackline.core.matching.learned.matcher import LEARNED_SETTINGS, Learned
from trackline.core.matching.learned.memory import HISTORY, NOTE, new_scene
from trackline.core.matching.learned.scorer import Scorer, new_scorer
from trackline.core.matching.looking import looking
from trackline.core.motion.adaptive import adaptive_filter
from trackline.core.network import LANES
from trackline.core.parts import Matcher, Motion
from trackline.io.archive import Header
from trackline.trackers.settings import Settings
from trackline.trackers.weights import SHIPPED, Shapes, load_weights

MODEL = "association"
NETWORKS = {"pair": PAIR_FEATURES, "box": BOX_FEATURES}
KNOBS = dict(limit=0.0, deviations=2.5, margin=0.25, leap=3.0, slack=1.0, least_belief=0.05, plain=0.25, leaving=0.5, noise=1.0, wide=1.5, cap=1.0, steady=2.0, stale=0.7)


@dataclass(frozen=True, kw_only=True)
class Auto(Settings):
    """A filter that follows acceleration, a learned score for each pair, and a learned decision to report."""

    start_score: Score = 0.25
    retention: Amount = 2.0
    follow_shift: bool = True
    weights: str = "default"
    """A file from ``trackline train association``."""

    name = "auto"
    uses_camera = True
    life = {"tentative_frames": 2, "report_belief": 0.55, "sure_belief": 0.55}

    def own_motion(self) -> Motion:
        return adaptive_filter()

    def matcher(self, look_width: int) -> Matcher:
        settings = record(LEARNED_SETTINGS, **KNOBS)
        learned = Learned(settings, *map(self.scorer, NETWORKS), new_scene(), np.zeros(0, HISTORY), np.zeros(0, NOTE))
        return looking(learned, look_width) if look_width else learned

    def scorer(self, network: str) -> Scorer:
        """One of the two networks, ready for the loop."""
        weights = load_weights(
            SHIPPED / "association.npz" if self.weights == "default" else self.weights, MODEL, _shapes
        )[1]
        return new_scorer(*(weights[f"{network}{depth}"] for depth in range(3)))


def _shapes(header: Header) -> Shapes:
    shapes = {}
    for network, inputs in NETWORKS.items():
        first, second = (LANES * -(-size // LANES) for size in header["hidden"][network])
        shapes |= {
            f"{network}0": (inputs + 1, first),
            f"{network}1": (first + 1, second),
            f"{network}2": (second + 1, LANES),
        }
    return shapes
