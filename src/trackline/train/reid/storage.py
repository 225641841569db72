"""What training writes: checkpoints, which are plain arrays and no pickle, and the ONNX export."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trackline.appearance.neural import FORMAT, FORMAT_KEY
from trackline.detect.neural.models import first_line
from trackline.errors import InputError
from trackline.io.archive import Header, damaged, read_archive, write_archive
from trackline.io.output import atomic
from trackline.train.reid.crops import SIZE
from trackline.train.reid.network import UnitLength

_KIND, _VERSION = "re-identification checkpoint", 1


def save_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, notes: Header) -> None:
    """Write the weights, the optimiser's state and `notes`, which must suit JSON."""
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{number}/{name}": tensor for name, tensor in state.items()}
    write_archive(path, _KIND, _VERSION, notes, {name: tensor.cpu().numpy() for name, tensor in tensors.items()})


def load_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, recipe: Header) -> Header:
    """Restore `model` and `optimiser` and return the notes, which must agree with `recipe`."""
    notes, arrays = read_archive(path, _KIND, _VERSION)
    for name, value in recipe.items():
        if notes.get(name) != value:
            raise InputError(
                f"{path} was made with {name} {notes.get(name)}, not {value}: "
                "resume with the same data and options, or start again with --overwrite"
            )
    try:
        model.load_state_dict({name: torch.from_numpy(arrays[f"model/{name}"]) for name in model.state_dict()})
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key in (key for key in arrays if key.startswith("optimiser/")):
            _, number, name = key.split("/")
            state.setdefault(int(number), {})[name] = torch.from_numpy(arrays[key])
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return recipe | {"step": int(notes["step"]), "before": notes["before"]}
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise damaged(path, _KIND, first_line(error)) from error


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
