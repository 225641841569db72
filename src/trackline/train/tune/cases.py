"""The sequences that `tune` works on, held in memory."""

from dataclasses import dataclass, replace

from trackline.errors import InputError
from trackline.io.output import PathLike
from trackline.io.tables.dataset import find_sequences
from trackline.metrics.scores import Scores
from trackline.metrics.truth import Truth
from trackline.pipeline.options import Options
from trackline.pipeline.recording import Recording, open_recording
from trackline.pipeline.track import track_recording
from trackline.tables import Detections


@dataclass(frozen=True)
class Case:
    """One sequence, or a stretch of one."""

    name: str
    recording: Recording
    truth: Truth
    frames: tuple[int, int] | None = None

    @property
    def detections(self) -> Detections:
        """The whole sequence's detections."""
        assert self.recording.detections is not None
        return self.recording.detections

    def score(self, options: Options) -> Scores:
        """Track as ``trackline track`` would, and score the result."""
        if self.frames:
            options = replace(options, start=self.frames[0], end=self.frames[1])
        return self.truth.score(track_recording(self.recording, options), hota_only=True)

    def cut(self, first: int, last: int) -> "Case":
        """The frames from `first` to `last`."""
        table = self.truth.table
        rows = table.take((table.frame >= first) & (table.frame <= last))
        truth = Truth(rows, rules=self.truth.rules, distance=self.truth.distance, name=self.name)
        return Case(f"frames {first}-{last} of {self.name}", self.recording, truth, (first, last))


def load_cases(dataset: PathLike, options: Options, rules: str | None, distance: float | None) -> list[Case]:
    """Read every sequence of a data set."""
    options.refuse(("start", "end"), "to tuning, which uses whole sequences")
    cases = []
    for sequence in find_sequences(dataset):
        if sequence.truth is None:
            raise InputError(f"{sequence.folder} has no gt/gt.txt: tuning needs every sequence's ground truth")
        recording = open_recording(sequence.folder, options)
        if recording.video is not None:
            raise InputError(
                f"{sequence.folder}: tuning reads no pictures, so it needs detections in det/, "
                "and a tracker and options that use no appearance"
            )
        cases.append(Case(sequence.name, recording, Truth(sequence.truth, rules=rules, distance=distance)))
    if not any(len(case.truth.table) and len(case.detections) for case in cases):
        raise InputError(f"{dataset} has nothing to tune on: expected <sequence>/det/det.txt and <sequence>/gt/gt.txt")
    return cases


def hold_out(cases: list[Case], share: float) -> tuple[list[Case], list[Case]]:
    """The cases to fit, and those to hold out: evenly spread by name, or the end of a lone sequence."""
    if len(cases) == 1:
        first, last = cases[0].truth.table.frame[[0, -1]].tolist()
        if first == last:
            raise InputError(f"{cases[0].name} has ground truth for one frame only: tuning needs more")
        middle = min(first + int((last - first) * (1 - share)), last - 1)
        return [cases[0].cut(first, middle)], [cases[0].cut(middle + 1, last)]
    count = min(max(int(len(cases) * share), 1), len(cases) - 1)
    held = {int((place + 0.5) * len(cases) / count) for place in range(count)}
    return [case for place, case in enumerate(cases) if place not in held], [cases[place] for place in sorted(held)]
