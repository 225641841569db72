"""`train_reid`: from a data set or a tracked video to an ONNX appearance model."""

import logging
import time
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np

from trackline.checks import check_names, checked
from trackline.errors import InputError, require
from trackline.io.output import PathLike, check_output, check_suffix
from trackline.progress import progress
from trackline.tables import Tracks
from trackline.train.reid.crops import Crops, Ranking, rank, thin
from trackline.train.settings import Recipe, find_device

require("torch", "onnx", "onnxscript")
require("cv2")

import torch  # noqa: E402

from trackline.train.reid.sources import cut_crops, read_folder  # noqa: E402
from trackline.train.reid.trainer import Trainer, export, load_checkpoint, save_checkpoint  # noqa: E402

_CHECKPOINT_SECONDS = 60
_RANKED_PER_IDENTITY = 64

_log = logging.getLogger(__name__)

Test = tuple[Crops, Crops]
"""Queries and gallery."""


class Outcome(NamedTuple):
    """The ranking of unseen identities by the untrained network and by the trained one; None if there were none."""

    before: Ranking | None
    after: Ranking | None


@checked
def train_reid(
    source: PathLike,
    out: PathLike,
    *,
    tracks: PathLike | Tracks | None = None,
    steps: Annotated[int, 1, 10**9] | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Outcome:
    """Train the re-identification (ReID) network and write it to the ONNX file `out`, with a checkpoint beside it.

    Parameters
    ----------
    source, tracks
        A Market-1501 or MARS folder, a folder with a subfolder of pictures per individual, or a video with `tracks`.
    steps
        Batches to train on, in all. By default 2.5 per training picture, between 200 and 100,000.
    device
        ``"cpu"``, ``"cuda"`` or another PyTorch device; ``"auto"`` takes a GPU if there is one.
    resume, overwrite
        Continue from the checkpoint, which is written every minute; or replace it and the model.
    options
        The fields of `Recipe`.
    """
    check_names(Recipe, options, "option")
    recipe, path, place = Recipe(**options), Path(out), find_device(device)
    checkpoint = _find_checkpoint(path, resume=resume, overwrite=overwrite)
    crops, test = _gather(Path(source), tracks, recipe)
    steps = steps or int(np.clip(2.5 * len(crops), 200, 100_000))
    _log.info("Training on %d pictures of %d identities: %d steps on %s.", len(crops), len(crops.members), steps, place)

    with torch.random.fork_rng(devices=[]):
        trainer = Trainer(crops, recipe, place)
        notes = asdict(recipe) | {"data": zlib.crc32(crops.identity.tobytes() + crops.camera.tobytes())}
        if resume:
            notes = load_checkpoint(checkpoint, trainer.model, trainer.optimiser, notes)
            _log.info("Resuming after step %d.", notes["step"])
        else:
            notes |= {"step": 0, "before": _rank(trainer, test)}
        _train(trainer, steps, checkpoint, notes)
        after = _rank(trainer, test)
        export(trainer.network, path)
    before: Any = notes["before"]  # a list, if it came from the checkpoint
    return Outcome(Ranking(*before) if before else None, after)


def _train(trainer: Trainer, steps: int, checkpoint: Path, notes: dict[str, Any]) -> None:
    saved, losses = time.monotonic(), []
    for number in progress(range(notes["step"], steps), "Training", steps - notes["step"]):
        losses.append(trainer.step(number, steps))
        done = number + 1
        due = done == steps or time.monotonic() - saved > _CHECKPOINT_SECONDS
        if due and not losses[-1].isfinite():
            raise InputError(f"the loss is no longer a number at step {done}: lower --learning-rate")
        if due:
            save_checkpoint(checkpoint, trainer.model, trainer.optimiser, notes | {"step": done})
            saved = time.monotonic()
        if done % max(steps // 10, 10) == 0:
            _log.info("Step %d of %d: loss %.3f", done, steps, torch.stack(losses).mean())
            losses.clear()


def _rank(trainer: Trainer, test: Test | None) -> Ranking | None:
    trainer.recalibrate_batch_norm()
    if test is None:
        return None
    queries, gallery = test
    features = trainer.embed(queries)
    return rank(queries, features, gallery, features if gallery is queries else trainer.embed(gallery))


def _gather(source: Path, tracks: PathLike | Tracks | None, recipe: Recipe) -> tuple[Crops, Test | None]:
    if not source.exists():
        raise InputError(f"{source} does not exist: give a folder of labelled pictures, or a video with --tracks")
    if tracks is not None:
        from trackline.io.tables.files import read_tracks

        crops, test = cut_crops(source, read_tracks(tracks)), None
    elif source.is_dir():
        crops, test = read_folder(source)
    else:
        raise InputError(f"{source} is not a folder: to train on a video, give its tracks with --tracks")
    random = np.random.default_rng(recipe.seed)
    if not len(crops.draw_classes(2, random)):
        raise InputError(f"{source} shows no two different individuals: give two or more (in a video, seen together)")
    return (crops, test) if test or not recipe.held_out else _hold_out(crops, recipe.held_out, random)


def _hold_out(crops: Crops, share: float, random: np.random.Generator) -> tuple[Crops, Test | None]:
    classes = crops.draw_classes(max(round(share * len(crops.members)), 2), random)
    held = np.isin(crops.identity, crops.identity[[crops.members[number][0] for number in classes]])
    training = crops.take(~held)
    if not len(training.draw_classes(2, random)):
        _log.warning("There are too few identities to hold some out, so all are trained on and none is ranked.")
        return crops, None
    unseen = crops.take(np.flatnonzero(held)[thin(crops.identity[held], _RANKED_PER_IDENTITY)])
    return training, (unseen, unseen)


def _find_checkpoint(out: Path, *, resume: bool, overwrite: bool) -> Path:
    """Refuse to lose an earlier training. Returns the checkpoint's path."""
    check_suffix(out, "an ONNX model", [".onnx"])
    checkpoint = out.with_suffix(".checkpoint.npz")
    if resume and not checkpoint.is_file():
        raise InputError(f"there is no {checkpoint} to resume from: leave out --resume")
    if checkpoint.exists() and not (resume or overwrite):
        raise InputError(f"{checkpoint} exists: pass --resume to continue that training, or --overwrite to start again")
    check_output(out, overwrite=resume or overwrite)
    return checkpoint
