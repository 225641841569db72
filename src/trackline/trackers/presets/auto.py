"""The default tracker."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from trackline.checks import Score, Seconds, Share
from trackline.core.compiler.dense import LANES
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.appearance_fusion import looking
from trackline.core.matching.learned.features import BOX_FEATURES, PAIR_FEATURES
from trackline.core.matching.learned.history import HISTORY, NOTE, new_scene
from trackline.core.matching.learned.matcher import Learned
from trackline.core.matching.learned.scorer import Scorer, new_scorer
from trackline.core.motion.adaptive import adaptive_filter
from trackline.io.archive import Header
from trackline.io.weights import SHIPPED, Shapes, layer_shapes, load_weights
from trackline.trackers.settings import Settings
from trackline.types import Records

MODEL = "association"
NETWORKS = {"pair": PAIR_FEATURES, "box": BOX_FEATURES}
"""Each network's number of inputs."""

_SHIPPED = {"default": SHIPPED / "association.npz", "open": SHIPPED / "association-open.npz"}


@dataclass(frozen=True, kw_only=True)
class Auto(Settings):
    """A filter that follows acceleration, a learned score for each pair, and a learned decision to report."""

    min_score: Score = 0.14
    start_score: Score = 0.25
    retention: Seconds = 2.0
    follow_shift: bool = True
    use_shapes: bool | None = True
    min_belief: Share = 0.55
    """A detection gets its track's id only if it is believed this much. Lower it to report more; 0 reports all."""
    weights: str = "default"
    """A file from ``trackline train association``, or "open" for those fitted on no non-commercial data."""

    name = "auto"
    cost_per_nat = 1.0
    uses_camera = True
    search = {"start_score": (0.1, 0.9), "min_belief": (0.2, 0.85), "retention": (0.5, 5.0), "confirm_frames": (0, 3)}
    life = {"tentative_frames": 2}
    plain_distance: ClassVar[float] = 0.25

    def own_motion(self) -> Motion:
        return adaptive_filter()

    def matcher(self, look_width: int) -> Matcher:
        scorers, plain = (self.scorer("pair"), self.scorer("box")), np.array([self.plain_distance])
        learned = Learned(plain, *scorers, new_scene(), np.zeros(0, HISTORY), np.zeros(0, NOTE))
        return looking(learned, look_width) if look_width else learned

    def rules(self, fps: float) -> Records:
        rules = super().rules(fps)
        rules["report_belief"] = self.min_belief
        return rules

    def scorer(self, network: str) -> Scorer:
        """One of the two networks, ready for the loop."""
        _, weights = load_weights(_SHIPPED.get(self.weights, self.weights), MODEL, _shapes)
        return new_scorer(weights, network)


def _shapes(header: Header) -> Shapes:
    sizes = {}
    for network, inputs in NETWORKS.items():
        first, second = (LANES * -(-size // LANES) for size in header["hidden"][network])
        sizes[network] = inputs, first, second, LANES
    return layer_shapes(sizes)
