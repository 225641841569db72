"""`tune`: searches a preset's settings for HOTA on the user's own sequences."""

import logging
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from trackline.checks import Jobs, Seed, checked
from trackline.cpus import usable_cores
from trackline.errors import require
from trackline.io.output import PathLike
from trackline.metrics.scores import Scores
from trackline.pipeline.config import gather_options, write_config
from trackline.pipeline.options import Options
from trackline.train.tune.cases import Case, hold_out, load_cases
from trackline.train.tune.search import Choice, changed, search, space_of

_log = logging.getLogger(__name__)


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
    """What to use, as `config` for `track`: with `settings`, unless they lose on the held-out sequences."""
    fitted: Comparison
    held_out: Comparison

    def save(self, path: PathLike) -> None:
        """Write the settings file that ``--config`` reads."""
        write_config(path, self.options)

    def __str__(self) -> str:
        found = ", ".join(f"{name} = {value}" for name, value in self.settings.items())
        return f"found:    {found}\nfitted:   {self.fitted}\nheld out: {self.held_out}"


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
    start = gather_options(config, {"tracker": tracker, **options})
    cases = load_cases(dataset, start, rules, distance)
    fit, held = hold_out(cases, held_out) if validate is None else (cases, load_cases(validate, start, rules, distance))
    fixed = [name for name, value in {**options, **options.get("settings", {})}.items() if value is not None]
    space = space_of(start, np.concatenate([case.detections.score for case in fit]), fixed)

    with ThreadPoolExecutor(jobs or usable_cores()) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of settings that report nothing, which a search is bound to try

        def score(cases: list[Case], choice: Choice) -> float:
            tried = changed(start, choice)
            return Scores.combine(dict(pool.map(lambda case: (case.name, case.score(tried)), cases)))["HOTA"]

        best = search(partial(score, fit), space, start, trials, seed)
        fitted, checked = (
            Comparison([case.name for case in part], score(part, {}), score(part, best)) for part in (fit, held)
        )

    if lost := checked.after < checked.before:
        _log.warning("The settings found do worse on the held-out sequences, so the starting ones are kept.")
    chosen = start if lost else changed(start, best)
    # The detector's name picked a file of this data set, and would mean something else for another input.
    return Tuning(best, replace(chosen, detector=gather_options(config, {}).detector), fitted, checked)
