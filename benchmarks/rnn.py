"""The recurrent tracker: accuracy on MOT15, the LSTM against the optimum, and speed beside PyTorch.

``python -m benchmarks.rnn OUT.png`` draws existence with and without the smoothness term.
"""

import sys
import time
from tempfile import TemporaryDirectory

import numpy as np

import trackline
from benchmarks.harness import DATA, best_seconds, table
from trackline.boxes import centres
from trackline.core.matching.rnn.lstm import WALK, decide
from trackline.io.tables.dataset import find_sequences
from trackline.metrics.scores import Scores
from trackline.trackers.presets.rnn import Rnn
from trackline.trackers.sequence import track_detections
from trackline.trackers.views import columns
from trackline.train.rnn.assignments import count_nodes, log_offers, make_examples, solve
from trackline.train.rnn.simulate import GENERAL

TRACKERS = {
    "`sort`": ("sort", {}),
    "Kalman with Hungarian": ("rnn", {"motion": "kalman", "association": "hungarian"}),
    "RNN with Hungarian": ("rnn", {"association": "hungarian"}),
    "RNN with LSTM": ("rnn", {}),
}


def lstm_choices(offers, settings):
    """The offers as the compiled LSTM rewrites them."""
    decided = offers.copy()
    decide(settings.matcher(0).lstm, decided, np.zeros(count_nodes(offers), WALK), np.zeros(len(offers), np.int64))
    return decided


def optimal_share(scenes, seed=2024):
    """For all tracks with a candidate, and for the contested ones: their number, and the share assigned optimally."""
    offers = log_offers(GENERAL, np.random.default_rng(seed), scenes)
    wrong = np.bincount(offers["row"], (lstm_choices(offers, Rnn())["cost"] < 1) != solve(offers)) > 0
    candidates, rivals = np.bincount(offers["row"]), np.bincount(offers["column"])[offers["column"]]
    contested = (candidates > 1) | (np.bincount(offers["row"], rivals > 1) > 0)
    return [(kind.sum(), 1 - wrong[kind].mean()) for kind in (candidates > 0, contested)]


def split_frames(detections):
    rows = np.column_stack([detections.box, detections.score])
    return [rows[detections.frame == frame] for frame in range(1, detections.frame.max() + 1)]


class Twin:
    """Follows a compiled tracker frame by frame with the same networks in PyTorch. Only the networks are timed."""

    def __init__(self, fps, capacity, weights=None):
        import torch

        from trackline.train.rnn.networks import Networks

        self.tracker = trackline.Tracker("rnn", fps=fps, association="hungarian", weights=weights, cost=self._see)
        header, layers = self.tracker.settings.load()
        self.networks, self.slots = Networks(header), header["slots"]
        for block, parameter in self.networks.blocks(layers):
            parameter.data.copy_(torch.tensor(block.T))
        for cell in self.networks.lstm.cells:
            cell.bias_hh.data.zero_()
        self.networks.double().requires_grad_(False)
        self.tensor = lambda values: torch.tensor(np.ascontiguousarray(values), dtype=torch.float64)
        self.fps, self.seconds, self.gaps = self.tensor([[fps]]), 0.0, {"box": 0, "existence": 0, "association": 0}
        self.estimates = [column.clone() for column in self.networks.motion.start(self.tensor(np.zeros((capacity, 4))))]
        self.beliefs = [self.tensor(np.zeros((capacity, width))) for width in (1, header["existence_hidden"])]
        self.misses = np.zeros(capacity)

    def update(self, rows):
        self.tracker.update(rows)
        engine = self.tracker.engine
        tracks, scene = engine.tracks, engine.scene
        if not len(tracks):
            return
        serial, seen = tracks["serial"].copy(), tracks["match"] >= 0
        hits, boxes = tracks["hits"] - seen, scene.boxes[tracks["match"]]
        unseen = (self.misses[serial] + (hits > 0)) / self.tracker.clock.fps
        self._move(serial, seen, hits, unseen, boxes)
        confidence = np.clip(2 * scene.detections["score"][tracks["match"]] - 1, 0, 1)
        self._believe(serial, *(self.tensor(values[:, None]) for values in (seen, confidence, unseen, hits)))
        self.misses[serial] = tracks["misses"]
        compiled, state = as_state(columns(tracks, "x1", "y1", "x2", "y2")), self.estimates[0][serial].numpy()
        self._compare("box", (compiled - state) / np.pad(np.exp(state[:, 2:]), ((0, 0), (0, 2)), constant_values=1))
        self._compare("existence", tracks["belief"] - self.beliefs[0][serial, 0].numpy())

    def _move(self, serial, seen, hits, unseen, boxes):
        from trackline.train.rnn.networks import Estimate

        motion, old, again = self.networks.motion, hits > 0, seen & (hits > 0)
        self.estimates[0][serial[~old]] = self.tensor(as_state(boxes[~old]))
        ones, missed = self.tensor(np.ones((old.sum(), 1))), self.tensor(self.misses[serial[old], None] > 0)
        for step, picked, arguments in (
            (motion.predict, old, (ones, ones * self.fps, missed, self.tensor(hits[old, None]))),
            (motion.update, again, (self.tensor(as_state(boxes[again])), self.tensor(unseen[again, None]), self.fps)),
        ):
            last = Estimate(*(column[serial[picked]] for column in self.estimates))
            for column, values in zip(self.estimates, self._timed(step, last, *arguments)):
                column[serial[picked]] = values

    def _believe(self, serial, *inputs):
        network = self.networks.existence
        described = self._timed(network.describe, self.fps, *inputs)
        odds, self.beliefs[1][serial] = self._timed(network, described, *(column[serial] for column in self.beliefs))
        self.beliefs[0][serial] = odds[:, :1].sigmoid()

    def _see(self, pairs):
        """Run both LSTMs on the frame's offers, all groups in one batch, and let the compiled one decide."""
        offers = self.tracker.engine.scene.offers[: len(pairs)]
        decided = lstm_choices(offers, self.tracker.settings)
        chosen = decided["cost"] < 1
        examples = make_examples(offers, chosen, self.slots)
        if len(examples.labels):
            group = np.cumsum(examples.opens) - 1
            turn = np.arange(len(group)) - np.flatnonzero(examples.opens)[group]
            windows = np.zeros((turn.max() + 1, group[-1] + 1, examples.windows.shape[1]))
            windows[turn, group] = examples.windows
            scores = self._timed(self.networks.lstm, self.tensor(windows), self.tensor(windows[..., 0] * 0).bool())
            taken = scores.exp().numpy()[turn, group, examples.labels][examples.labels < self.slots]
            compiled = np.sort(1 - decided["cost"][chosen])[: len(taken)]  # the rest were alone, and certain
            self._compare("association", compiled - np.sort(taken))
        return np.where(chosen, pairs.cost, np.inf)

    def _timed(self, network, *arguments):
        start = time.perf_counter()
        result = network(*arguments)
        self.seconds += time.perf_counter() - start
        return result

    def _compare(self, name, difference):
        self.gaps[name] = max(self.gaps[name], np.abs(difference).max(initial=0))


def as_state(boxes):
    return np.hstack([centres(boxes), np.log(boxes[:, 2:] - boxes[:, :2])])


def accuracy(sequences):
    rows = []
    for detector in ("frcnn", "acf"):
        files = {sequence: sequence.folder / f"det/{detector}.txt" for sequence in sequences}
        found = {sequence: trackline.read_detections(file) for sequence, file in files.items() if file.exists()}
        for label, (preset, settings) in TRACKERS.items():
            tracker = trackline.Tracker(preset, **settings)
            scores = Scores.combine(
                {s.name: trackline.evaluate(s.truth, track_detections(d, tracker)) for s, d in found.items()}
            )
            figures = (f"{scores[name]:.1f}" for name in ("MOTA", "IDF1", "HOTA"))
            rows.append([f"{detector} ({len(found)})", label, *figures, f"{scores['IDSW']:,.0f}"])
    table(["detections (sequences)", "tracker", "MOTA", "IDF1", "HOTA", "switches"], rows)


def speed(sequences):
    import torch

    torch.set_num_threads(1)
    tables = [trackline.read_detections(sequence.detections("frcnn")) for sequence in sequences]
    videos = [(found.footage.fps, split_frames(found), len(found)) for found in tables]

    def stream():
        for fps, frames, _ in videos:
            tracker = trackline.Tracker("rnn", fps=fps)
            for rows in frames:
                tracker.update(rows)

    twins = [Twin(fps, count + 1) for fps, _, count in videos]
    with torch.inference_mode():
        for twin, (_, frames, _) in zip(twins, videos):
            for rows in frames:
                twin.update(rows)
    seconds = {
        "the networks alone, in PyTorch": sum(twin.seconds for twin in twins),
        "`Tracker.update`, frame by frame": best_seconds(stream),
        "whole tables": best_seconds(lambda: [track_detections(found, trackline.Tracker("rnn")) for found in tables]),
    }
    count, slowest = sum(len(frames) for _, frames, _ in videos), max(seconds.values())
    rows = [[label, f"{count / value:,.0f}", f"{slowest / value:.1f}x"] for label, value in seconds.items()]
    table(["mot15, frcnn, one core", "frames a second", "ratio"], rows)
    rows = [[name, f"{max(twin.gaps[name] for twin in twins):.1e}"] for name in twins[0].gaps]
    table(["output", "largest difference from PyTorch"], rows)


def run():
    sequences = find_sequences(DATA / "boxes/mot15")
    accuracy(sequences)
    rows = [[kind, f"{n:,}", f"{share:.2%}"] for kind, (n, share) in zip(("all", "contested"), optimal_share(100))]
    table(["tracks", "decisions", "same as the optimal assignment"], rows)
    speed(sequences)


def draw_existence(path):
    """Train the existence branch with each weight of the smoothness term, and plot it on one scripted track."""
    import torch
    from matplotlib.figure import Figure

    from trackline.io.archive import save_weights
    from trackline.train.rnn.fit import optimise
    from trackline.train.rnn.networks import Networks, existence_terms
    from trackline.train.rnn.simulate import simulate
    from trackline.train.settings import Training

    seen = [frame < 30 and frame not in (12, 19, 20, 21) for frame in range(60)]
    figure, training = Figure((7, 2.6), dpi=100, layout="constrained"), Training(steps=600)
    axes, (header, layers) = figure.subplots(), Rnn().load()
    for smoothness in (0.0, Training.smoothness, 2.0):
        torch.manual_seed(0)
        networks, rng = Networks(header), np.random.default_rng(0)

        def terms(networks=networks, rng=rng):
            return existence_terms(networks.existence, simulate(GENERAL, rng, training.frames, training.batch))

        optimise([networks.existence], terms, {"smoothness": smoothness}, training)
        trained = {name: layer for name, layer in networks.export().items() if name.startswith("existence")}
        with TemporaryDirectory() as folder:
            save_weights(f"{folder}/rnn.npz", "rnn", layers | trained, **header)
            tracker = trackline.Tracker("rnn", fps=15, death=0, weights=f"{folder}/rnn.npz")
        existence = []
        for detected in seen:
            tracker.update([[100, 100, 140, 180, 0.8]] if detected else [])
            existence.append(tracker.tracks.belief[0])
        axes.plot(np.arange(len(seen) + 1), [0, *existence], label=f"smoothness {smoothness:g}")
    axes.plot(np.flatnonzero(seen) + 1, np.full(sum(seen), 1.05), "k|", label="detected")
    axes.set(xlabel="frame, at 15 a second", ylabel="existence")
    axes.legend(frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    draw_existence(sys.argv[1])
