"""The commands that fit trackline to the user's data: `tune` and `train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trackline.cli.options import with_options
from trackline.errors import require
from trackline.io.output import check_output
from trackline.pipeline.config import parse_assignments
from trackline.train.settings import Recipe, Training


def tune_command(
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
    from trackline.train.tune import tune

    check_output(out, dataset.glob("*/[gd]*t/*"))
    del options["out"], options["fixed"]
    options.update(offline=offline or None, settings=parse_assignments(fixed or []))
    tuning = tune(**options)
    tuning.save(out)
    print(tuning)


def train_association_command(
    out: Annotated[Path, Option("--out", "-o", help="The weights file to write (.npz), for track --set weights=FILE.")],
    datasets: Annotated[
        list[Path] | None,
        Argument(help="Folders of MOT sequences with gt/ and det/. Each gets an equal share; name one twice for two."),
    ] = None,
    leave_out: Annotated[
        list[str] | None, Option(help="The name of a sequence not to fit on. Repeat for more.")
    ] = None,
    simulated: Annotated[float, Option(min=0, max=1, help="The share of the clips that are simulated.")] = 0.65,
    clips: Annotated[
        int, Option(min=10, help="Clips of about 4,000 boxes to learn from; 0.3 MB of memory each.")
    ] = 8000,
    steps: Annotated[int, Option(min=1, help="Optimiser steps of the last round.")] = 40000,
    seed: Annotated[int, Option(min=0, help="Seed of the clips and the first weights.")] = 0,
) -> None:
    """Fit the default tracker's three networks. With no data set, it uses simulation alone."""
    require("torch")
    from trackline.train.association.clips import read_sources
    from trackline.train.association.training import fit_weights, write_weights

    check_output(out)
    sources = read_sources(datasets or (), leave_out or ())
    weights = fit_weights(sources, clips=clips, steps=steps, simulated=simulated, seed=seed)
    write_weights(out, weights, clips=clips, steps=steps, simulated=simulated, seed=seed)


def train_refinement_command(
    out: Annotated[Path, Option("--out", "-o", help="The weights file to write (.npz), for refine --weights.")],
    datasets: Annotated[
        list[Path] | None, Argument(help="Folders of MOT sequences with gt/ and det/. Default: simulation alone.")
    ] = None,
    clips: Annotated[int, Option(min=8, help="Clips to track and learn from; two in three are simulated.")] = 1800,
    steps: Annotated[int, Option(min=1, help="Optimiser steps for the link network.")] = 5000,
    association: Annotated[str, Option(help="The weights setting of the tracker to learn from.")] = "default",
    seed: Annotated[int, Option(min=0, help="Seed of the clips and the first weights.")] = 0,
) -> None:
    """Fit the offline pass's networks."""
    require("torch")
    from trackline.train.association.clips import read_sources
    from trackline.train.refinement import fit_weights, write_weights

    check_output(out)
    settings = {"clips": clips, "steps": steps, "seed": seed}
    write_weights(out, fit_weights(read_sources(datasets or ()), association=association, **settings), **settings)


@with_options(Recipe)
def train_reid_command(
    source: Annotated[
        Path, Argument(help="A Market-1501 or MARS folder, a folder with one subfolder per individual, or a video.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="The model to write, FILE.onnx. A checkpoint goes beside it.")],
    tracks: Annotated[Path | None, Option(help="The video's tracks, from which to cut the pictures.")] = None,
    steps: Annotated[int | None, Option(help="Batches in all. Default: 2.5 per picture, from 200 to 100,000.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or another PyTorch device.")] = "auto",
    resume: Annotated[bool, Option("--resume", help="Continue from the checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing model and checkpoint.")] = False,
    **options: Any,
) -> None:
    """Train an appearance model for --appearance, from labelled pictures or from a video and its tracks."""
    from trackline.train.reid.fit import train_reid

    outcome = train_reid(
        source, out, tracks=tracks, steps=steps, device=device, resume=resume, overwrite=overwrite, **options
    )
    for stage, ranking in outcome._asdict().items():
        if ranking:
            print(f"{stage}: rank-1 {ranking.rank1:.1f}, mAP {ranking.mean_ap:.1f} ({ranking.queries} queries)")


@with_options(Training)
def train_rnn_command(
    out: Annotated[Path, Option("--out", "-o", help="The weights file to write (.npz), for the weights setting.")],
    truth: Annotated[
        Path | None,
        Argument(help="A ground truth file or data set folder whose motion to imitate. Default: general motion."),
    ] = None,
    curve: Annotated[Path | None, Option(help="The PNG of loss curves. Default: OUT with .loss.png.")] = None,
    device: Annotated[str, Option(help="A PyTorch device: cpu, cuda, cuda:1...")] = "cpu",
    **options: Any,
) -> None:
    """Train the recurrent tracker on simulated trajectories. With no options it rebuilds the shipped weights."""
    require("torch", "matplotlib")
    from trackline.train.rnn.fit import train_rnn

    train_rnn(out, truth, curve=curve or out.parent / f"{out.stem}.loss.png", device=device, **options)
