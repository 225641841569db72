"""`trackline eval`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    truth: Annotated[Path, Argument(help="Ground truth: a file, a data set folder, or a folder of files.")],
    result: Annotated[Path, Argument(help="Tracks: a file, or a folder with a file named after each sequence.")],
    as_json: Annotated[bool, Option("--json", help="Print every figure and switch as one JSON object.")] = False,
    switches: Annotated[bool, Option("--switches", help="List every id switch, not just the first ten.")] = False,
    rules: Annotated[
        str | None, Option(help="mot15, mot17, mot20, kitti, visdrone or mots. By default chosen from the truth.")
    ] = None,
    only_class: Annotated[str | None, Option("--class", help="Score one class alone, by name or number.")] = None,
    distance: Annotated[
        float | None, Option(help="Match centres up to this far apart, in pixels, instead of by overlap.")
    ] = None,
    jobs: Annotated[int | None, Option(min=1, help="Sequences scored at once. By default one per core.")] = None,
) -> None:
    """Score tracks against ground truth: HOTA, CLEAR and Identity."""
    from trackline.metrics.evaluate import IncompleteError, evaluate
    from trackline.metrics.scores import Scores

    try:
        scores = evaluate(truth, result, rules=rules, only_class=only_class, distance=distance, jobs=jobs)
    except IncompleteError as error:
        if as_json:
            print(json.dumps({"sequences": {n: dict(s) for n, s in error.sequences.items()}, "failed": error.failures}))
        elif error.sequences:
            print(Scores.combine(error.sequences).table(combined=False))
        raise
    if as_json:
        print(json.dumps(scores.to_dict()))
        return
    print(scores.table())
    shown = scores.switches if switches else scores.switches[:10]
    for switch in shown:
        print("switch in {}, frame {}: object {} goes from id {} to {}".format(*switch))
    if len(shown) < len(scores.switches):
        print(f"and {len(scores.switches) - len(shown)} more: --switches lists them all")
