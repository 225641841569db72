"""Each suite's HOTA for the default tracker, less one ingredient at a time."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import suite
from benchmarks.accuracy import hota, preset
from benchmarks.harness import table
from trackline.io.archive import SHIPPED, load_weights, save_weights
from trackline.trackers.presets.auto import MODEL


def hand_set_pairs(weights):
    from trackline.train.association.training import by_hand

    weights |= {name: layer for name, layer in by_hand().items() if name.startswith("pair")}


def no_links(weights):
    from trackline.train.association.training import by_hand

    weights |= {name: layer for name, layer in by_hand().items() if name.startswith("link")}


def altered(change, folder):
    """The held-out weights after `change`."""

    def weights_for(sequence):
        source = Path(suite.weights_for(sequence).replace("default", str(SHIPPED / "association.npz")))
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
            "plain distance for the pair network": {"held_out": altered(hand_set_pairs, folder)},
            "no decision to report (`min_belief=0`)": {"min_belief": 0},
            'constant velocity (`motion="kalman"`)': {"motion": "kalman"},
            "no link network": {"held_out": altered(no_links, folder)},
            "a fixed wait (`retention=2`)": {"retention": 2},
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
            figures = [hota(job, suite.load(*pair)) for pair in suite.SUITE + suite.WIDER_SUITE]
            means = sum(figures[:5]) / 5, sum(figures[5:]) / len(figures[5:])
            rows.append([name, *(f"{mean:.1f}" for mean in means)])
    table(["mean HOTA", "first suite", "wider suite"], rows)
