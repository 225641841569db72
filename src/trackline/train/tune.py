"""`tune`: searches a preset's settings for the highest HOTA on the user's own sequences."""

import logging
import statistics
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from trackline.checks import Jobs, Seed, checked
from trackline.cpus import usable_cores
from trackline.errors import InputError, require
from trackline.io.output import PathLike
from trackline.io.tables.dataset import find_sequences
from trackline.metrics.scores import Scores
from trackline.metrics.truth import Truth
from trackline.pipeline.config import gather_options, write_config
from trackline.pipeline.inputs import Inputs, open_inputs
from trackline.pipeline.options import Options
from trackline.pipeline.track import track_inputs
from trackline.progress import progress
from trackline.tables import Detections
from trackline.types import Floats

_log = logging.getLogger(__name__)


Choice = dict[str, Any]
"""Values of tracker settings, and of the option `boxes`."""
Space = dict[str, tuple[Any, ...]]
"""Per setting, the ends of its range or all of its names."""

_ANY_MOTION = ("sort", "ocsort", "bytetrack", "botsort", "gnn")  # the others are built around their motion model
_LIFE_CYCLE: Space = {"start_score": (0.1, 0.9), "confirm_frames": (0, 4), "retention": (0.2, 4.0)}
"""What is searched of a preset that names nothing of its own."""


@dataclass(frozen=True)
class Comparison:
    """HOTA on some sequences, in percent, with the starting and the tuned settings."""

    sequences: list[str]
    before: float
    after: float

    def __str__(self) -> str:
        change = f"{self.before:.2f} -> {self.after:.2f} ({self.after - self.before:+.2f})"
        return f"HOTA {change} on {', '.join(self.sequences)}"


@dataclass(frozen=True)
class Tuning:
    """The outcome of `tune`."""

    settings: Choice
    """What the search found, as keywords for `track`."""
    options: Options
    """What to use, as `config` for `track`: with `settings`, unless they lose on either set of sequences."""
    fitted: Comparison
    held_out: Comparison

    def save(self, path: PathLike) -> None:
        """Write the settings file that ``--config`` reads."""
        write_config(path, self.options)

    def __str__(self) -> str:
        found = ", ".join(f"{name} = {value}" for name, value in self.settings.items())
        return f"found:    {found}\nfitted:   {self.fitted}\nheld out: {self.held_out}"


@dataclass(frozen=True)
class Case:
    """One sequence, or a range of its frames."""

    name: str
    inputs: Inputs
    truth: Truth
    frames: tuple[int, int] | None = None

    @property
    def detections(self) -> Detections:
        """The whole sequence's detections."""
        assert self.inputs.detections is not None
        return self.inputs.detections

    def score(self, options: Options) -> Scores:
        """Track as ``trackline track`` would, and score the result."""
        if self.frames:
            options = replace(options, start=self.frames[0], end=self.frames[1])
        return self.truth.score(track_inputs(self.inputs, options), hota_only=True)

    def cut(self, first: int, last: int) -> "Case":
        """The frames from `first` to `last`."""
        table = self.truth.table
        rows = table.take((table.frame >= first) & (table.frame <= last))
        truth = Truth(rows, rules=self.truth.rules, distance=self.truth.distance, name=self.name)
        return Case(f"frames {first}-{last} of {self.name}", self.inputs, truth, (first, last))


@checked
def tune(
    dataset: PathLike,
    tracker: Any = None,
    *,
    trials: Annotated[int, 1, 10**6] = 200,
    held_out: Annotated[float, 0.001, 0.999] = 0.5,
    validate: PathLike | None = None,
    seed: Seed = 0,
    jobs: Jobs | None = None,
    config: PathLike | None = None,
    rules: str | None = None,
    distance: float | None = None,
    **options: Any,
) -> Tuning:
    """Search a preset's settings for the highest HOTA, and measure the gain on sequences that the search never saw.

    Parameters
    ----------
    dataset
        A folder of MOT sequences, each with detections and ground truth.
    tracker
        The preset to tune; by default "auto".
    trials
        How many sets of settings to try.
    held_out
        The share of the sequences that is kept from the search; of the frames, if there is one sequence.
    validate
        Another data set to measure the gain on. All of `dataset` is then searched.
    seed, jobs
        The seed of the search, and how many sequences are tracked at once; by default one per core.
    config
        A settings file to start from.
    rules, distance
        As for `evaluate`.
    **options
        As for `track`, such as `detector` or `offline`. A tracker setting given here is not searched.
    """
    require("optuna")
    start = gather_options(config, {"tracker": tracker, **options}).with_tracker_named()
    cases = _load_cases(dataset, start, rules, distance)
    fit, held = (
        _hold_out(cases, held_out) if validate is None else (cases, _load_cases(validate, start, rules, distance))
    )
    fixed = [name for name, value in {**options, **options.get("settings", {})}.items() if value is not None]
    space = _search_space(start, np.concatenate([case.detections.score for case in fit]), fixed)

    with ThreadPoolExecutor(jobs or usable_cores()) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of settings that report nothing, which a search is bound to try

        def score(cases: list[Case], choice: Choice) -> float:
            tried = _with_choice(start, choice)
            return Scores.combine(dict(pool.map(lambda case: (case.name, case.score(tried)), cases)))["HOTA"]

        best = _search(partial(score, fit), space, start, trials, seed)
        fitted, checked = (
            Comparison([case.name for case in part], score(part, {}), score(part, best)) for part in (fit, held)
        )

    if lost := checked.after < checked.before or fitted.after < fitted.before:
        part = "held-out" if checked.after < checked.before else "fitted"
        _log.warning("The settings found do worse on the %s sequences, so the starting ones are kept.", part)
    chosen = start if lost else _with_choice(start, best)
    # The detector's name picked a file of this data set, and would mean something else for another input.
    return Tuning(best, replace(chosen, detector=gather_options(config, {}).detector), fitted, checked)


def _load_cases(dataset: PathLike, options: Options, rules: str | None, distance: float | None) -> list[Case]:
    """Read every sequence of a data set."""
    options.refuse(("start", "end"), "to tuning, which uses whole sequences")
    cases = []
    for sequence in find_sequences(dataset):
        if sequence.truth is None:
            raise InputError(f"{sequence.folder} has no gt/gt.txt: tuning needs every sequence's ground truth")
        inputs = open_inputs(sequence.folder, options)
        if inputs.video is not None:
            raise InputError(
                f"{sequence.folder}: tuning reads no pictures, so it needs detections in det/, "
                "and a tracker and options that use no appearance"
            )
        cases.append(Case(sequence.name, inputs, Truth(sequence.truth, rules=rules, distance=distance)))
    if not any(len(case.truth.table) and len(case.detections) for case in cases):
        raise InputError(f"{dataset} has nothing to tune on: expected <sequence>/det/det.txt and <sequence>/gt/gt.txt")
    return cases


def _hold_out(cases: list[Case], share: float) -> tuple[list[Case], list[Case]]:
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


def _with_choice(options: Options, choice: Choice) -> Options:
    """The options with these values."""
    settings = {name: value for name, value in choice.items() if name != "boxes"}
    return options.changed({"settings": settings, "boxes": choice.get("boxes")})


def _search_space(options: Options, scores: Floats, fixed: Collection[str]) -> Space:
    """The preset's ranges, its motion model and the kind of box it reports, less what the user has `fixed`."""
    space: Space = {**(options.preset().search or _LIFE_CYCLE), "boxes": ("detected", "filtered")}
    if options.preset_name in _ANY_MOTION:
        space["motion"] = ("own", "kalman", "adaptive")
    if len(scores) and (np.nanmin(scores) < 0 or np.nanmax(scores) > 1):  # the presets' ranges are for probabilities
        space |= {name: tuple(np.nanquantile(scores, [0, 0.9]).tolist()) for name in space if name.endswith("_score")}
    stems = {name.removesuffix("_frames") for name in fixed}
    if not (space := {name: span for name, span in space.items() if name.removesuffix("_frames") not in stems}):
        raise InputError(f"{options.preset_name} has no setting left to search: fix fewer")
    return space


def _search(objective: Callable[[Choice], float], space: Space, start: Options, trials: int, seed: int) -> Choice:
    """Each setting's median over the best tenth of Optuna's trials. The single best owes much to luck.

    A setting that starts as None adapts to the scene. A trial may leave it so, and then has no value for it.
    """
    import optuna

    first = _nearest_choice(start, space)
    adaptive = [name for name in space if name not in first]

    def suggest(trial: optuna.Trial, name: str, span: tuple[Any, ...]) -> Any:
        if name in adaptive and trial.suggest_categorical(f"adaptive {name}", (True, False)):
            return None
        if isinstance(span[0], str):
            return trial.suggest_categorical(name, span)
        if all(isinstance(end, int) for end in span):
            return trial.suggest_int(name, *span)
        return float(f"{trial.suggest_float(name, *span, log=0 < 15 * span[0] <= span[1]):.3g}")

    verbosity, results = optuna.logging.get_verbosity(), []
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        study.enqueue_trial(first | {f"adaptive {name}": True for name in adaptive})
        for _ in progress(range(trials), "Tuning", trials):
            trial = study.ask()
            choice = {name: value for name in space if (value := suggest(trial, name, space[name])) is not None}
            results.append((objective(choice), choice))
            study.tell(trial, results[-1][0])
    finally:
        optuna.logging.set_verbosity(verbosity)
    best = [choice for _, choice in sorted(results, key=lambda result: -result[0])[: trials // 10 + 1]]
    middles = {name: statistics.mode if isinstance(space[name][0], str) else statistics.median_low for name in space}
    values = {name: [choice[name] for choice in best if name in choice] for name in space}
    consensus = {name: middles[name](own) for name, own in values.items() if 2 * len(own) > len(best)}
    # If the best trials lie far apart, their middle can be worse than the first trial, which is the start.
    return consensus if objective(consensus) >= results[0][0] else best[0]


def _nearest_choice(start: Options, space: Space) -> Choice:
    """The point of the space that is nearest to the starting settings."""
    preset = start.preset()
    values = {name: getattr(preset, name) for name in space} | ({"boxes": start.boxes} if start.boxes else {})
    return {
        name: values[name] if isinstance(span[0], str) else min(max(values[name], span[0]), span[1])
        for name, span in space.items()
        if values[name] is not None
    }
