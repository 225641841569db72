"""The suite's HOTA for the default tracker, less one ingredient at a time."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import suite
from benchmarks.accuracy import hota, preset
from benchmarks.harness import table
from trackline.core.matching.learned.forecast import DRAG, PACE_X, PACE_Y
from trackline.io.weights import load_weights, save_weights
from trackline.trackers.presets.auto import MODEL


def hand_set_pairs(weights):
    from trackline.train.association.training import by_hand

    weights |= {name: layer for name, layer in by_hand().items() if name.startswith("pair")}


def coast_on_the_filter(weights):
    weights["box2"][:, PACE_X : DRAG + 1] = 0
    weights["box2"][-1, [PACE_X, PACE_Y]] = 1


def altered(change, folder):
    """The held-out weights after `change`."""

    def weights_for(sequence):
        source = Path(suite.weights_for(sequence))
        if not (path := Path(folder, f"{change.__name__}-{source.name}")).exists():
            header, weights = load_weights(source, MODEL, lambda header: {})
            change(weights := {name: layer.copy() for name, layer in weights.items()})
            save_weights(path, MODEL, weights, hidden=header["hidden"])
        return path

    return weights_for


def run():
    with TemporaryDirectory() as folder:
        variants = {
            "`auto`": {},
            '`weights="open"`': {"held_out": lambda sequence: suite.weights_for(sequence, "open")},
            "plain distance for the pair network": {"held_out": altered(hand_set_pairs, folder)},
            "no decision to report (`min_belief=0`)": {"min_belief": 0},
            'constant velocity (`motion="kalman"`)': {"motion": "kalman"},
            "lost tracks keep the filter's velocity": {"held_out": altered(coast_on_the_filter, folder)},
            "no common shift (`follow_shift=False`)": {"follow_shift": False},
            "`--boxes detected`": {"boxes": "detected"},
        }
        jobs = {name: preset("auto", **{"held_out": suite.weights_for} | more) for name, more in variants.items()}
        jobs["`botsort`"], jobs["`botsort`, `follow_shift=True`"] = (
            preset("botsort"),
            preset("botsort", follow_shift=True),
        )
        rows = []
        for name, job in jobs.items():
            figures = [hota(job, suite.load(*pair)) for pair in suite.SUITE + suite.OTHER_DETECTORS]
            means = sum(figures[:5]) / 5, sum(figures[5:]) / len(figures[5:])
            rows.append([name, *(f"{figure:.1f}" for figure in figures[:5]), *(f"{mean:.2f}" for mean in means)])
    table(["", *(name for name, _ in suite.SUITE), "mean", "other detectors"], rows)
