"""What training writes: checkpoints, which are plain arrays and no pickle, and the ONNX export."""

import json
import logging
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from trackline.appearance.neural import FORMAT, FORMAT_KEY
from trackline.errors import InputError
from trackline.io.output import atomic
from trackline.train.reid.crops import SIZE
from trackline.train.reid.network import UnitLength

CHECKPOINT_FORMAT = 1


def save_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, notes: dict[str, Any]) -> None:
    """Write the weights, the optimiser's state and `notes`, which must suit JSON."""
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{number}/{name}": tensor for name, tensor in state.items()}
    arrays: dict[str, Any] = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, notes=json.dumps(notes | {"format": CHECKPOINT_FORMAT}), **arrays)


def load_checkpoint(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, recipe: dict[str, Any]
) -> dict[str, Any]:
    """Restore `model` and `optimiser` and return the notes, which must agree with `recipe`."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            notes: dict[str, Any] = json.loads(str(arrays["notes"]))
            for name, value in ({"format": CHECKPOINT_FORMAT} | recipe).items():
                if notes[name] != value:
                    raise InputError(
                        f"{path} was made with {name} {notes[name]}, not {value}: "
                        "resume with the same data and options, or start again with --overwrite"
                    )
            model.load_state_dict({name: torch.from_numpy(arrays[f"model/{name}"]) for name in model.state_dict()})
            state: dict[int, dict[str, torch.Tensor]] = {}
            for key in (key for key in arrays if key.startswith("optimiser/")):
                _, number, name = key.split("/")
                state.setdefault(int(number), {})[name] = torch.from_numpy(arrays[key])
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or is no checkpoint: start again with --overwrite") from error
    return notes


def export(network: nn.Module, path: Path) -> None:
    """Write an ONNX model from any number of crops to their unit-length embeddings."""
    whole = nn.Sequential(network, UnitLength()).cpu().eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of torchvision's absence
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            whole,
            (torch.zeros(2, 3, SIZE[1], SIZE[0]),),
            input_names=["crops"],
            output_names=["embeddings"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    program.model.metadata_props[FORMAT_KEY] = FORMAT
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the machine that trained it
    with atomic(path) as temporary:
        temporary.write_bytes(program.model_proto.SerializeToString())
