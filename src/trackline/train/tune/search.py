"""What `tune` searches, and how."""

import statistics
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from trackline.errors import InputError
from trackline.pipeline.options import Options
from trackline.progress import progress
from trackline.types import Floats

Choice = dict[str, Any]
"""Values of tracker settings, and of the option `boxes`."""
Space = dict[str, tuple[Any, ...]]
"""Per setting, the ends of its range or all of its names."""

_ANY_MOTION = ("sort", "ocsort", "bytetrack", "botsort", "gnn")  # the others are built around their motion model
_LIFE_CYCLE: Space = {"start_score": (0.1, 0.9), "confirm_frames": (0, 4), "retention": (0.2, 4.0)}
"""What is searched of a preset that names nothing of its own."""


def changed(options: Options, choice: Choice) -> Options:
    """The options with these values."""
    settings = {name: value for name, value in choice.items() if name != "boxes"}
    return options.changed({"settings": settings, "boxes": choice.get("boxes")})


def space_of(options: Options, scores: Floats, fixed: Collection[str]) -> Space:
    """The preset's ranges, its motion model and the kind of box it reports, less what the user has `fixed`."""
    space: Space = {**(options.preset().search or _LIFE_CYCLE), "boxes": ("detected", "filtered")}
    if options.tracker in _ANY_MOTION:
        space["motion"] = ("own", "kalman", "adaptive")
    if len(scores) and (np.nanmin(scores) < 0 or np.nanmax(scores) > 1):  # the presets' ranges are for probabilities
        space |= {name: tuple(np.nanquantile(scores, [0, 0.9]).tolist()) for name in space if name.endswith("_score")}
    stems = {name.removesuffix("_frames") for name in fixed}
    if not (space := {name: span for name, span in space.items() if name.removesuffix("_frames") not in stems}):
        raise InputError(f"{options.tracker} has no setting left to search: fix fewer")
    return space


def search(objective: Callable[[Choice], float], space: Space, start: Options, trials: int, seed: int) -> Choice:
    """Each setting's median over the best tenth of Optuna's trials. The single best owes much to luck."""
    import optuna

    def suggest(trial: optuna.Trial, name: str, span: tuple[Any, ...]) -> Any:
        if isinstance(span[0], str):
            return trial.suggest_categorical(name, span)
        if all(isinstance(end, int) for end in span):
            return trial.suggest_int(name, *span)
        return float(f"{trial.suggest_float(name, *span, log=0 < 15 * span[0] <= span[1]):.3g}")

    verbosity, results = optuna.logging.get_verbosity(), []
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        study.enqueue_trial(_nearest(start, space))
        for _ in progress(range(trials), "Tuning", trials):
            trial = study.ask()
            choice = {name: suggest(trial, name, span) for name, span in space.items()}
            results.append((objective(choice), choice))
            study.tell(trial, results[-1][0])
    finally:
        optuna.logging.set_verbosity(verbosity)
    best = [choice for _, choice in sorted(results, key=lambda result: -result[0])[: trials // 10 + 1]]
    middles = {name: statistics.mode if isinstance(space[name][0], str) else statistics.median_low for name in space}
    consensus = {name: middle([choice[name] for choice in best]) for name, middle in middles.items()}
    # If the best trials lie far apart, their middle can be worse than the first trial, which is the start.
    return consensus if objective(consensus) >= results[0][0] else best[0]


def _nearest(start: Options, space: Space) -> Choice:
    """The point of the space that is nearest to the starting settings."""
    preset = start.preset()
    values = {name: getattr(preset, name) for name in space} | ({"boxes": start.boxes} if start.boxes else {})
    return {
        name: values[name] if isinstance(span[0], str) else min(max(values[name], span[0]), span[1])
        for name, span in space.items()
        if values[name] is not None
    }
