"""`evaluate`: scores from two tables, two files or two folders."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from trackline.checks import Jobs, Positive, checked
from trackline.cpus import usable_cores
from trackline.errors import InputError, unknown
from trackline.io.kinds import is_label_folder, is_path, name_of
from trackline.io.tables.dataset import find_sequences, find_table, list_tables
from trackline.metrics.rules import RULES
from trackline.metrics.scores import Scores
from trackline.metrics.truth import Truth
from trackline.progress import progress

_log = logging.getLogger(__name__)


class IncompleteError(InputError):
    """Some sequences of a folder could not be scored, so there is no combined figure."""

    def __init__(self, sequences: dict[str, Scores], failures: dict[str, str]) -> None:
        lines = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        super().__init__(
            f"no combined score: {len(failures)} of {len(failures) + len(sequences)} sequences failed{lines}"
        )
        self.sequences, self.failures = sequences, failures


@checked
def evaluate(
    truth: Any,
    tracks: Any,
    *,
    rules: str | None = None,
    only_class: str | int | None = None,
    distance: Positive | None = None,
    jobs: Jobs | None = None,
) -> Scores:
    """Score tracks against ground truth with HOTA, CLEAR and Identity, as TrackEval does.

    Parameters
    ----------
    truth, tracks
        Two tables or files (see `read_tracks`); or a data set folder and a folder with a file per sequence.
    rules
        "mot15", "mot17", "mot20", "kitti", "visdrone" or "mots", which scores masks. By default they are chosen
        from the ground truth.
    only_class
        Score one class alone, by name or number.
    distance
        Match by the distance between centres, up to this far, instead of by overlap. True points need it.
        Found points match a true box, by default, within half its longer side.
    jobs
        Sequences scored at once; by default one per core.
    """
    if rules is not None and rules.lower() not in RULES:
        raise unknown("rules", rules, RULES)
    settings: dict[str, Any] = {"rules": rules, "only_class": only_class, "distance": distance}
    if not _is_folder(truth):
        prepared = Truth(truth, **settings)
        scores = prepared.score(_find_result(Path(tracks), prepared.name) if _is_folder(tracks) else tracks)
    else:
        scores = _score_folder(_find_truths(Path(truth), tracks), tracks, settings, jobs)
    if not scores["GT_Dets"]:
        where = name_of(truth, "the table")
        what = "ground truth" if only_class is None else f"ground truth of class {only_class}"
        raise InputError(f"no {what} to score in {where}, by {scores.rules} rules (rows flagged 0 are not scored)")
    return scores


def _is_folder(source: Any) -> bool:
    return is_path(source) and Path(source).is_dir() and not is_label_folder(Path(source))


def _find_truths(folder: Path, tracks: Any) -> dict[str, Path | None]:
    """Each sequence's ground truth; only one sequence's, if the result is not a folder."""
    truths = {sequence.name: sequence.truth for sequence in find_sequences(folder)}
    truths = truths or {path.stem: path for path in list_tables(folder / "label_02") or list_tables(folder)}
    if not any(truths.values()):
        raise InputError(f"no ground truth in {folder}: expected <sequence>/gt/gt.txt, or a file per sequence")
    if _is_folder(tracks) or len(truths) == 1:
        return truths
    path = Path(tracks) if is_path(tracks) else None
    if path and not path.exists():
        raise InputError(f"{path} does not exist")
    if not path or path.stem not in truths:
        raise InputError(f"{folder} has {len(truths)} sequences: give a folder of results, each named as its sequence")
    return {path.stem: truths[path.stem]}


def _results_in(folder: Path) -> Path:
    """TrackEval's layout keeps the results in data/."""
    return folder / "data" if (folder / "data").is_dir() else folder


def _find_result(folder: Path, name: str) -> Path:
    if path := find_table(_results_in(folder), name):
        return path
    raise InputError(f"{folder} has no {name}.txt (an empty file stands for no tracks)")


def _score_folder(truths: dict[str, Path | None], tracks: Any, settings: dict[str, Any], jobs: int | None) -> Scores:
    def score(name: str) -> Scores | Exception:
        try:
            if truths[name] is None:
                raise InputError("it has no gt/gt.txt")
            result = _find_result(Path(tracks), name) if _is_folder(tracks) else tracks
            return Truth(truths[name], name=name, **settings).score(result)
        except (InputError, OSError) as error:
            return error

    if _is_folder(tracks) and (
        spare := [p.name for p in list_tables(_results_in(Path(tracks))) if p.stem not in truths]
    ):
        _log.warning("no ground truth for %s: not scored", ", ".join(spare))
    pool = ThreadPoolExecutor(jobs or usable_cores())
    try:
        outcomes = dict(zip(truths, list(progress(pool.map(score, truths), "Scoring", len(truths)))))
    finally:
        pool.shutdown(cancel_futures=True)
    sequences = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Scores)}
    if failures := {name: str(outcome) for name, outcome in outcomes.items() if name not in sequences}:
        raise IncompleteError(sequences, failures)
    return Scores.combine(sequences)
