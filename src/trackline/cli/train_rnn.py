"""`trackline train rnn`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trackline.train.rnn.settings import Training


def command(
    out: Annotated[Path, Option("--out", "-o", help="The weights file to write (.npz), for the weights setting.")],
    truth: Annotated[
        Path | None,
        Argument(help="A ground truth file or data set folder whose motion to imitate. Default: general motion."),
    ] = None,
    curve: Annotated[Path | None, Option(help="The PNG of loss curves. Default: OUT with .loss.png.")] = None,
    steps: Annotated[int, Option(help="Optimiser steps for each network. Paper: 200000.")] = Training.steps,
    batch: Annotated[int, Option(help="Sequences per step. Paper: 10.")] = Training.batch,
    frames: Annotated[int, Option(help="Frames per sequence. Paper: 20.")] = Training.frames,
    hidden: Annotated[int, Option(help="Units of the RNN. Paper: 300.")] = Training.hidden,
    existence_hidden: Annotated[int, Option(help="Units of its existence branch.")] = Training.existence_hidden,
    lstm_hidden: Annotated[int, Option(help="Units per LSTM layer. Paper: 500.")] = Training.lstm_hidden,
    lstm_layers: Annotated[int, Option(help="LSTM layers. Paper: 2.")] = Training.lstm_layers,
    slots: Annotated[int, Option(help="Detections that the LSTM weighs for one track.")] = Training.slots,
    learning_rate: Annotated[float, Option(help="Adam's peak learning rate.")] = Training.learning_rate,
    prediction: Annotated[float, Option(help="Weight of the loss's prediction term.")] = Training.prediction,
    update: Annotated[float, Option(help="Weight of its update term.")] = Training.update,
    existence: Annotated[float, Option(help="Weight of its existence term.")] = Training.existence,
    smoothness: Annotated[float, Option(help="Weight of its change-in-existence term.")] = Training.smoothness,
    seed: Annotated[int, Option(help="Seed of the simulation and the first weights.")] = Training.seed,
    device: Annotated[str, Option(help="A PyTorch device: cpu, cuda, cuda:1...")] = "cpu",
) -> None:
    """Train the recurrent tracker on simulated trajectories. With no options it rebuilds the shipped weights."""
    options = dict(locals())
    from trackline.errors import require

    require("torch", "matplotlib")
    from trackline.train.rnn.fit import train_rnn

    options["curve"] = curve or out.parent / f"{out.stem}.loss.png"
    train_rnn(**options)
