"""The commands that make and score tracks: `track`, `refine`, `eval` and `demo`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trackline.cli.options import BatchOptions, with_options
from trackline.io.kinds import output_format
from trackline.io.output import check_output
from trackline.pipeline.config import parse_assignments
from trackline.pipeline.files import track_files
from trackline.pipeline.options import Options

_OUT = "A .csv, .txt (MOT), .kitti, .parquet, .jsonl, .slp or .h5 file, or a folder. Default: stdout."
_SET = "A setting of the tracker, as in retention=2. May be repeated."


@with_options(track_files, Options, BatchOptions)
def track_command(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Videos, folders of pictures, detection files, MOT sequences, or folders of these; "
            "or one camera number or stream URL.",
        ),
    ],
    out: Annotated[str | None, Option("--out", "-o", metavar="PATH", help=_OUT)] = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help=_SET)] = None,
    **options: Any,
) -> None:
    """Give each object in a video, stream or detection file one identity over time."""
    track_files(inputs, out, settings=parse_assignments(settings or ()), **options)


def refine_command(
    tracks: Annotated[Path, Argument(help="Any tracker's result: a MOT, KITTI, CSV or Parquet file.")],
    out: Annotated[Path, Option("--out", "-o", help="The file to write. Its extension picks the format.")],
    fps: Annotated[float | None, Option(help="Frames a second. Default: from the file's times, else 30.")] = None,
    relink: Annotated[bool, Option(help="Undo swaps and join fragments, or keep the ids.")] = True,
    drop: Annotated[bool, Option(help="Leave out short false tracks and false ends, or keep every row.")] = True,
    max_gap: Annotated[
        float | None, Option(help="Fill every gap of up to this many seconds. Default: those that can be filled well.")
    ] = None,
    smooth: Annotated[bool, Option(help="Smooth the detected boxes, or keep them as they are.")] = True,
    camera_motion: Annotated[Path | None, Option(help="A file of frame, a11, a12, tx, a21, a22, ty rows.")] = None,
    embeddings: Annotated[Path | None, Option(help="A .npy file of appearance vectors, one per input row.")] = None,
    reentry: Annotated[bool, Option(help="With embeddings, give the old id to one that left and came back.")] = False,
    weights: Annotated[Path | None, Option(help="A file from trackline train refinement.")] = None,
    format: Annotated[str | None, Option(help="mot, kitti, csv, parquet or jsonl, whatever the extension.")] = None,
) -> None:
    """Improve finished tracks: undo swaps, join fragments, drop false tracks, fill gaps and smooth."""
    settings = {name: value for name, value in locals().items() if name not in ("tracks", "out", "format")}
    from trackline.io.tables.files import write_tracks
    from trackline.offline.refine import refine

    check_output(out, [path for path in (tracks, camera_motion, embeddings, weights) if path])
    output_format(out, format)
    write_tracks(refine(tracks, **settings), out, format=format)


def eval_command(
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


def demo_command(
    out: Annotated[Path, Option("--out", "-o", help="The folder for the results.")] = Path("trackline-demo"),
    seed: Annotated[int, Option(min=0, help="Another number gives other walks.")] = 0,
    frames: Annotated[int, Option(min=30, max=18_000, help="The length in frames, at 30 a second.")] = 300,
) -> None:
    """Simulate insects, then detect, track, render and score them."""
    from trackline.demo import run_demo

    print(run_demo(out, seed=seed, frames=frames))
