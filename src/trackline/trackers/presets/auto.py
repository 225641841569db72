"""The default tracker."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from trackline.checks import Count, Score, Seconds, Share
from trackline.core.compiler.dense import LANES
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.learned.appearance_fusion import with_appearance
from trackline.core.matching.learned.context import new_frame
from trackline.core.matching.learned.features import BOX_FEATURES, PAIR_FEATURES
from trackline.core.matching.learned.history import BOX_OUTPUTS, HISTORY, TRAIL_ROWS
from trackline.core.matching.learned.matcher import POLICY, Learned
from trackline.core.matching.learned.relink import LINK_FEATURES
from trackline.core.matching.learned.scene_model import SCENE_FEATURES, new_scene_model
from trackline.core.matching.learned.scorer import Scorer, new_scorer
from trackline.core.motion.adaptive import adaptive_filter
from trackline.io.archive import SHIPPED, Header, Shapes, Weights, layer_shapes, load_weights
from trackline.trackers.settings import Settings
from trackline.types import Records, record

MODEL = "association"
NETWORKS = {"pair": PAIR_FEATURES, "box": BOX_FEATURES, "link": LINK_FEATURES}
"""Each network's number of inputs."""

_SCENE = range(-SCENE_FEATURES, 0)
_FORMAT_1_INPUTS = {
    "pair": [*range(59), *_SCENE[:3], 59, _SCENE[3]],
    "box": [*range(6), *_SCENE[4:6], *range(6, 34), _SCENE[3], *_SCENE[:3]],
}
"""Where each input of format 1 is among today's."""
_NEVER = -100.0  # log-odds


@dataclass(frozen=True, kw_only=True)
class Auto(Settings):
    """A filter that follows acceleration, and three small networks that adapt to the scene as it runs."""

    min_score: Score = 0.14
    start_score: Score = 0.2
    confirm_frames: Count | None = None
    """Left out, it is 1, or 0 for a convincing detection once most new tracks in this scene have proved real."""
    retention: Seconds | None = None
    """Left out, a lost track waits from 2 to 20 seconds: longer while covered, and where lost objects come back."""
    follow_shift: bool = True
    use_shapes: bool | None = True
    min_belief: Share = 0.55
    """A detection gets its track's id only if it is believed this much. Lower it to report more; 0 reports all."""
    reentry: bool = False
    """With embeddings, an object that left the picture, or was lost for long, gets its old id back."""
    weights: str = "default"
    """A file from ``trackline train association``. "open" is another name for the default."""

    name = "auto"
    cost_per_nat = 1.0
    uses_camera = True
    search = {"start_score": (0.1, 0.9), "min_belief": (0.2, 0.85), "retention": (0.5, 5.0), "confirm_frames": (0, 3)}
    life = {"tentative_frames": 2}
    longest_wait = 20.0
    policy: ClassVar[dict[str, float]] = {
        "plain_distance": 0.5,
        "stale_cost": 1.0,
        "unscored_odds": 0.7,
        "miss_cost": 0.3,
        "class_cost": 10.0,
        "slack": 0.45,
        "ratio": 1.6,
        "link_margin": 0.24,
        "doubt_seconds": 2.0,
        "steady_seconds": 1.0,
    }

    def own_motion(self) -> Motion:
        return adaptive_filter()

    def matcher(self, look_width: int) -> Matcher:
        fixed_wait = self.retention is not None or self.retention_frames is not None
        learned = Learned(
            record(POLICY, **self.policy, fixed_wait=fixed_wait, fixed_confirmation=self.confirm_frames is not None),
            self.scorer("pair"),
            self.scorer("box"),
            self.scorer("link"),
            new_scene_model(),
            new_frame(),
            np.zeros(0, HISTORY),
            np.zeros((0, TRAIL_ROWS, 4)),
            np.zeros((0, BOX_OUTPUTS), np.float32),
        )
        return with_appearance(learned, look_width, reentry=self.reentry) if look_width else learned

    def rules(self, fps: float) -> Records:
        rules = super().rules(fps)
        rules["report_belief"] = self.min_belief
        return rules

    def scorer(self, network: str) -> Scorer:
        """One of the `NETWORKS`, ready for the loop."""
        return new_scorer(read_weights(self.weights), network)


def read_weights(name: str) -> Weights:
    """The networks in a file, or the shipped ones for "default" and "open", in today's layout."""
    header, weights = load_weights(SHIPPED / "association.npz" if name in ("default", "open") else name, MODEL, _shapes)
    return weights if "link" in header["hidden"] else _from_format_1(weights)


def _shapes(header: Header) -> Shapes:
    sizes = {}
    counts = NETWORKS if "link" in header["hidden"] else {name: len(old) for name, old in _FORMAT_1_INPUTS.items()}
    for network, inputs in counts.items():
        first, second = (LANES * -(-size // LANES) for size in header["hidden"][network])
        sizes[network] = inputs, first, second, LANES
    return layer_shapes(sizes)


def _from_format_1(weights: Weights) -> Weights:
    """Weights that have no link network and fewer inputs. The new inputs weigh nothing, and no link is ever made."""
    link = layer_shapes({"link": (LINK_FEATURES, LANES, LANES, LANES)})
    weights = weights | {name: np.zeros(shape, np.float32) for name, shape in link.items()}
    weights["link2"][-1, 0] = _NEVER
    for network, places in _FORMAT_1_INPUTS.items():
        old = weights[f"{network}0"]
        new = weights[f"{network}0"] = np.zeros((NETWORKS[network] + 1, old.shape[1]), np.float32)
        new[:-1][places], new[-1] = old[:-1], old[-1]
    return weights
