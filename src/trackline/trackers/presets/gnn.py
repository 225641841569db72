"""Global nearest neighbour (GNN), with a Kalman filter or a particle filter."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from trackline.checks import Count, Positive, Score, Share
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.gnn import MahalanobisMatcher, ParticleMatcher
from trackline.core.motion.kalman import xywh_filter
from trackline.core.motion.particle import Particles, particle_filter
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
    cost_per_nat = 2.0
    search = {"start_score": (0.1, 0.9), "jitter": (0.02, 0.4), "agility": (0.002, 0.3), "retention": (0.1, 3.0)}

    def own_motion(self) -> Motion:
        return xywh_filter((self.jitter, 0.5, self.agility / 2, self.agility, self.jitter))

    def matcher(self, look_width: int) -> Matcher:
        return MahalanobisMatcher(np.array([self.gate]))


@dataclass(frozen=True, kw_only=True)
class GnnParticle(Gnn):
    """`Gnn` with a particle filter that expects abrupt turns, as insects and fish make. For boxes or points."""

    particles: Annotated[int, 16, 20_000] = 512
    """Per track. More follow a turn more surely, and take longer in proportion."""
    turns: Share = 0.08
    """The probability per frame of a turn to any heading. With 0, the model is that of `gnn`."""
    seed: Count = 0
    """Of the tracker's own random generator. The same seed and detections give the same tracks."""

    name = "gnn-particle"
    search = {**Gnn.search, "turns": (0.0, 0.3)}

    def own_motion(self) -> Particles:
        return particle_filter(
            self.particles, jitter=self.jitter, agility=self.agility, turns=self.turns, seed=self.seed
        )

    def matcher(self, look_width: int) -> Matcher:
        if self.motion != "own":
            return super().matcher(look_width)
        motion = self.own_motion()
        return ParticleMatcher(np.array([self.gate]), motion.per_track_cloud, motion.spare[0])

    def parts(self, look_width: int) -> tuple[Motion, Matcher]:
        motion, matcher = super().parts(look_width)
        if isinstance(motion, Particles) and isinstance(matcher, ParticleMatcher):
            return motion, matcher._replace(per_track_cloud=motion.per_track_cloud)
        return motion, matcher
