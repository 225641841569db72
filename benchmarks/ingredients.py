"""Each suite's HOTA for the default tracker, less one ingredient at a time."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import suite
from benchmarks.accuracy import hota, preset
from benchmarks.harness import table
from trackline.trackers.presets.auto import read_weights
from trackline.train.association.training import by_hand, write_weights


def hand_set(network, folder):
    """A file of the shipped weights, with one network replaced by the plain rule that training starts from."""
    plain = {name: layer for name, layer in by_hand().items() if name.startswith(network)}
    write_weights(path := Path(folder, f"{network}.npz"), read_weights("default") | plain)
    return str(path)


def run():
    with TemporaryDirectory() as folder:
        variants = {
            "`auto`": {},
            "plain distance for the pair network": {"weights": hand_set("pair", folder)},
            "no decision to report (`min_belief=0`)": {"min_belief": 0},
            'constant velocity (`motion="kalman"`)': {"motion": "kalman"},
            "no link network": {"weights": hand_set("link", folder)},
            "a fixed wait (`retention=2`)": {"retention": 2},
            "no common shift (`follow_shift=False`)": {"follow_shift": False},
            "`--boxes detected`": {"boxes": "detected"},
        }
        jobs = {name: preset("auto", **more) for name, more in variants.items()}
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
