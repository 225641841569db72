"""`trackline tune`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    dataset: Annotated[Path, Argument(help="A folder of MOT sequences, each with det/ and gt/gt.txt.")],
    out: Annotated[Path, Option("--out", "-o", help="The TOML file to write, for track --config.")],
    tracker: Annotated[str | None, Option(help="The preset to tune; auto if left out.")] = None,
    detector: Annotated[str | None, Option(help="Read each sequence's det/NAME.txt; det if left out.")] = None,
    trials: Annotated[int, Option(min=1, help="How many sets of settings to try.")] = 200,
    held_out: Annotated[float, Option(help="The share of the sequences, 0 to 1, kept to measure the gain on.")] = 0.5,
    validate: Annotated[Path | None, Option(help="Measure the gain on this data set, and fit all of DATASET.")] = None,
    config: Annotated[Path | None, Option(help="A settings file to start from.")] = None,
    fixed: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Fix a setting instead of searching it.")
    ] = None,
    boxes: Annotated[str | None, Option(help="Fix the coordinates: detected or filtered.")] = None,
    offline: Annotated[bool, Option("--offline", help="Score each trial after the offline pass.")] = False,
    camera_motion: Annotated[str | None, Option(help="The name of each sequence's camera file, as gmc.txt.")] = None,
    fps: Annotated[float | None, Option(help="Frames per second, in place of seqinfo.ini's.")] = None,
    rules: Annotated[str | None, Option(help="The scoring rules, as for eval.")] = None,
    distance: Annotated[float | None, Option(help="Score centres up to this far apart, in pixels, as matches.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same search.")] = 0,
    jobs: Annotated[int | None, Option(min=1, help="Sequences tracked at once. By default one per core.")] = None,
) -> None:
    """Fit a tracker's settings to your own sequences, and report the gain on held-out ones."""
    options = dict(locals())
    from trackline.io.output import check_output
    from trackline.pipeline.config import parse_assignments
    from trackline.train.tune import tune

    check_output(out, dataset.glob("*/[gd]*t/*"))
    del options["out"], options["fixed"]
    options.update(offline=offline or None, settings=parse_assignments(fixed or []))
    tuning = tune(**options)
    tuning.save(out)
    print(tuning)
