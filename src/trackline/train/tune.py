"""`tune`: searches a preset's settings for HOTA on the user's own sequences."""

import logging
import statistics
import warnings
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trackline.cores import usable_cores
from trackline.errors import InputError, require
from trackline.io.output import PathLike
from trackline.metrics.scores import Scores
from trackline.pipeline.config import gather_options, write_config
from trackline.pipeline.options import Options
from trackline.progress import progress
from trackline.train.tune_cases import Case, hold_out, load_cases

_log = logging.getLogger(__name__)

Ranges = Mapping[str, tuple[float, float]]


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

    settings: dict[str, float]
    """What the search found, as keywords for `Tracker`."""
    options: Options
    """What to use, as `config` for `track`: with `settings`, unless they lose on the held-out sequences."""
    fitted: Comparison
    held_out: Comparison

    def save(self, path: PathLike) -> None:
        """Write the settings file that ``--config`` reads."""
        write_config(path, self.options)

    def __str__(self) -> str:
        found = ", ".join(f"{name} = {value:g}" for name, value in self.settings.items())
        return f"found:    {found}\nfitted:   {self.fitted}\nheld out: {self.held_out}"


def tune(
    dataset: PathLike,
    tracker: str | None = None,
    *,
    trials: int = 200,
    held_out: float = 0.5,
    validate: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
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
    trials
        How many sets of settings to try.
    held_out
        The share of the sequences that is kept from the search; of the frames, if there is one sequence.
    validate
        Another data set to measure the gain on. All of `dataset` is then searched.
    config
        A settings file to start from.
    rules, distance
        As for `evaluate`.
    **options
        As for `track`, such as `detector` or `offline`. A tracker setting given here is not searched.
    """
    require("optuna")
    if trials < 1 or not 0 < held_out < 1:
        raise InputError(f"trials must be 1 or more and held_out between 0 and 1, not {trials} and {held_out}")
    start = gather_options(config, {"tracker": tracker, **options})
    cases = load_cases(dataset, start, rules, distance)
    fit, held = hold_out(cases, held_out) if validate is None else (cases, load_cases(validate, start, rules, distance))
    ranges = _ranges(start, fit, fixed={*options, *(options.get("settings") or ())})

    with ThreadPoolExecutor(jobs or usable_cores()) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of settings that report nothing, which a search is bound to try

        def hota(cases: list[Case], settings: Mapping[str, float]) -> float:
            tried = start.changed({"settings": settings})
            scores = pool.map(lambda case: (case.name, case.score(tried)), cases)
            return Scores.combine(dict(scores))["HOTA"]

        best = _search(lambda settings: hota(fit, settings), ranges, start.preset(), trials, seed)
        fitted, checked = (Comparison([c.name for c in part], hota(part, {}), hota(part, best)) for part in (fit, held))

    if lost := checked.after < checked.before:
        _log.warning("The settings found do worse on the held-out sequences, so the starting ones are kept.")
    chosen = start if lost else start.changed({"settings": best})
    # The detector's name picked a file of this data set, and would mean something else for another input.
    return Tuning(best, replace(chosen, detector=gather_options(config, {}).detector), fitted, checked)


def _ranges(options: Options, cases: list[Case], fixed: Collection[str]) -> Ranges:
    fixed = {*fixed, *({"retention", "retention_frames"} if {"retention", "retention_frames"} & {*fixed} else ())}
    ranges = {name: span for name, span in options.preset().search.items() if name not in fixed}
    if not ranges:
        raise InputError(f"{options.tracker} has no setting left to search: fix fewer, or choose another tracker")
    scores = np.concatenate([case.detections.score for case in cases])
    if len(scores) and (np.nanmin(scores) < 0 or np.nanmax(scores) > 1):  # the presets' ranges are for probabilities
        low, high = np.nanquantile(scores, [0, 0.9]).tolist()
        ranges |= {name: (low, high) for name in ranges if name.endswith("_score")}
    return ranges


def _search(
    objective: Callable[[Mapping[str, float]], float], ranges: Ranges, start: Any, trials: int, seed: int
) -> dict[str, float]:
    """Optuna's tree-structured Parzen search, from the starting settings."""
    import optuna

    def suggest(trial: optuna.Trial, name: str, low: float, high: float) -> float:
        if isinstance(low, int) and isinstance(high, int):
            return trial.suggest_int(name, low, high)
        return float(f"{trial.suggest_float(name, low, high, log=0 < 15 * low <= high):.3g}")

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        first = {name: getattr(start, name) for name in ranges if getattr(start, name) is not None}
        study.enqueue_trial({name: min(max(first[name], ranges[name][0]), ranges[name][1]) for name in first})
        results = []
        for _ in progress(range(trials), "Tuning", trials):
            trial = study.ask()
            settings = {name: suggest(trial, name, *span) for name, span in ranges.items()}
            results.append((objective(settings), settings))
            study.tell(trial, results[-1][0])
    finally:
        optuna.logging.set_verbosity(verbosity)
    return _consensus(results)


def _consensus(results: list[tuple[float, dict[str, float]]]) -> dict[str, float]:
    """Each setting's median over the best tenth of the trials. The single best owes much to luck."""
    best = [settings for _, settings in sorted(results, key=lambda result: -result[0])[: len(results) // 10 + 1]]
    return {name: statistics.median_low(settings[name] for settings in best) for name in best[0]}
