"""Global nearest neighbour."""

from dataclasses import dataclass

import numpy as np

from trackline.checks import Positive, Score
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.gnn import Nearest
from trackline.core.motion.kalman import size_filter
from trackline.trackers.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Gnn(Settings):
    """Kalman prediction, distance between centres, and one optimal assignment. For boxes or points."""

    min_score: Score = 0.5
    gate: Positive = 9.21
    """The largest squared Mahalanobis distance of a match; 9.21 holds 99% of true ones."""
    jitter: Positive = 0.12
    """The standard deviation of a detection's centre, as a share of its size."""
    agility: Positive = 0.04
    """The standard deviation of the change in velocity per frame, as a share of the size. Raise it for sharp turns."""

    name = "gnn"
    search = {"start_score": (0.1, 0.9), "jitter": (0.02, 0.4), "agility": (0.002, 0.3), "retention": (0.1, 3.0)}

    def own_motion(self) -> Motion:
        return size_filter((self.jitter, 0.5, self.agility / 2, self.agility, self.jitter))

    def matcher(self, look_width: int) -> Matcher:
        return Nearest(np.array([self.gate]))
