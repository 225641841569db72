"""Global nearest neighbour with a particle filter."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from trackline.checks import Count, Share
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.cloud import Cloud
from trackline.core.motion.particle import Particles, particle_filter
from trackline.trackers.presets.gnn import Gnn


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
        return Cloud(np.array([self.gate]), motion.per_track_cloud, motion.spare[0])

    def parts(self, look_width: int) -> tuple[Motion, Matcher]:
        motion, matcher = super().parts(look_width)
        if isinstance(motion, Particles) and isinstance(matcher, Cloud):
            return motion, matcher._replace(per_track_cloud=motion.per_track_cloud)
        return motion, matcher
