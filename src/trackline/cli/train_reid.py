"""`trackline train reid`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    source: Annotated[
        Path, Argument(help="A Market-1501 or MARS folder, a folder with one subfolder per individual, or a video.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="The model to write, FILE.onnx. A checkpoint goes beside it.")],
    tracks: Annotated[Path | None, Option(help="The video's tracks, from which to cut the pictures.")] = None,
    loss: Annotated[str, Option(help="cosine-softmax, softmax, triplet or magnet.")] = "cosine-softmax",
    steps: Annotated[int | None, Option(help="Batches in all. Default: 2.5 per picture, from 200 to 100,000.")] = None,
    identities: Annotated[int, Option(help="Identities in a batch.")] = 32,
    pictures: Annotated[int, Option(help="Pictures of each identity in a batch.")] = 4,
    learning_rate: Annotated[float, Option(help="Adam's step size.")] = 1e-3,
    held_out: Annotated[float, Option(help="Share of identities kept for ranking, if there are no queries.")] = 0.1,
    turn: Annotated[bool, Option("--turn", help="Also rotate the pictures, for animals seen from above.")] = False,
    seed: Annotated[int, Option(help="Seed of every random choice.")] = 0,
    device: Annotated[str, Option(help="auto, cpu, cuda or another PyTorch device.")] = "auto",
    resume: Annotated[bool, Option("--resume", help="Continue from the checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing model and checkpoint.")] = False,
) -> None:
    """Train an appearance model for --appearance, from labelled pictures or from a video and its tracks."""
    arguments = dict(locals())
    from trackline.train.reid.fit import train_reid

    outcome = train_reid(**arguments)
    for stage, ranking in outcome._asdict().items():
        if ranking:
            print(f"{stage}: rank-1 {ranking.rank1:.1f}, mAP {ranking.mean_ap:.1f} ({ranking.queries} queries)")
