"""The ReID network in training: one step on an augmented batch, checkpoints (arrays, and no pickle) and the export."""

import logging
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from trackline.appearance.neural import FORMAT, FORMAT_KEY
from trackline.detect.neural.models import first_line
from trackline.detect.neural.preprocess import IMAGENET
from trackline.errors import InputError
from trackline.io.archive import Header, damaged, read_archive, write_archive
from trackline.io.output import atomic
from trackline.progress import progress
from trackline.train.reid.crops import SIZE, Crops
from trackline.train.reid.network import WIDTH, UnitLength, make_loss, wide_residual_network
from trackline.train.settings import Recipe
from trackline.types import Float32s, Image

_CALIBRATION_CROPS = 512
_KIND, _VERSION = "re-identification checkpoint", 1


class Trainer:
    """The network, loss and optimiser. Random choices depend only on the seed and step, so resuming changes nothing."""

    def __init__(self, crops: Crops, recipe: Recipe, device: torch.device) -> None:
        self._crops, self._recipe, self._device = crops, recipe, device
        torch.manual_seed(recipe.seed)
        self.network, self._loss = wide_residual_network(), make_loss(recipe.loss, len(crops.members), WIDTH)
        self.model = nn.ModuleList([self.network, self._loss]).to(device)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        # At the others' rate the cosine softmax's one scale would need ten thousand steps to reach its level.
        groups = [
            {
                "params": [part for part in self.model.parameters() if (part.ndim == 0) == scalar],
                "boost": boost,
            }
            for scalar, boost in ((False, 1), (True, 30))
        ]
        self.optimiser = torch.optim.Adam(groups, weight_decay=1e-8)

    def step(self, number: int, steps: int) -> torch.Tensor:
        """Take step `number` of `steps` and return its loss. The rate falls to zero over the last third."""
        recipe, random = self._recipe, np.random.default_rng([self._recipe.seed, number])
        torch.manual_seed(int(random.integers(2**62)))
        for group in self.optimiser.param_groups:
            group["lr"] = group["boost"] * recipe.learning_rate * min(1, 3 * (1 - number / steps))
        rows, classes = self._crops.draw_batch(recipe.identities, recipe.pictures, random)
        batch = augment(as_input(self._crops.images[rows], self._device), turn=recipe.turn)
        labels = (torch.from_numpy(part).to(self._device) for part in (classes, self._crops.rivals(classes)))
        self.model.train()
        loss: torch.Tensor = self._loss(self.network(batch), *labels)
        self.optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call, unused-ignore]
        self.optimiser.step()
        return loss.detach()

    @torch.no_grad()
    def recalibrate_batch_norm(self) -> None:
        """Measure batch normalisation's statistics afresh, without dropout or augmentation, as tracking will run it."""
        self.network.eval()
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.reset_running_stats()
                layer.train().momentum = None
        rows = np.random.default_rng(self._recipe.seed).permutation(len(self._crops))[:_CALIBRATION_CROPS]
        for part in np.array_split(rows, -(-len(rows) // 64)):
            self.network(as_input(self._crops.images[part], self._device))
        self.network.eval()

    @torch.no_grad()
    def embed(self, crops: Crops) -> Float32s:
        """(N, 128) unit vectors."""
        self.network.eval()
        starts = progress(range(0, len(crops), 32), "Ranking", -(-len(crops) // 32))
        features = [self.network(as_input(crops.images[start : start + 32], self._device)) for start in starts]
        return np.asarray(nn.functional.normalize(torch.cat(features)).cpu())


def as_input(images: Image, device: torch.device) -> Tensor:
    """(N, height, width, 3) BGR as the normalised RGB that every appearance model gets."""
    pixels = torch.from_numpy(images).to(device).flip(3).float()
    return ((pixels - pixels.new_tensor(IMAGENET.mean)) / pixels.new_tensor(IMAGENET.deviation)).permute(0, 3, 1, 2)


def augment(batch: Tensor, *, turn: bool) -> Tensor:
    """Mirror, shift, zoom, relight and partly cover each picture; with `turn`, also rotate it by any angle."""
    count, _, height, width = batch.shape

    def within(reach: float) -> Tensor:
        return reach * (2 * torch.rand(count, device=batch.device) - 1)

    angle, zoom_y = within(math.pi * turn), 1 + within(0.08)
    zoom_x = (1 + within(0.1)) * torch.where(within(1) < 0, -1, 1)
    top = [zoom_x * angle.cos(), -zoom_y * angle.sin(), within(0.15)]
    bottom = [zoom_x * angle.sin(), zoom_y * angle.cos(), within(0.1)]
    grid = affine_grid(torch.stack(top + bottom, dim=1).view(count, 2, 3), list(batch.shape), align_corners=False)
    batch = grid_sample(batch, grid, padding_mode="border", align_corners=False)
    batch = batch * (1 + within(0.1)).view(-1, 1, 1, 1) + within(0.1).view(-1, 1, 1, 1)

    down, across = (torch.linspace(-1, 1, size, device=batch.device) for size in (height, width))
    rows = (down - within(1)[:, None]).abs() < (0.3 + within(0.2))[:, None]
    columns = (across - within(1)[:, None]).abs() < (0.5 + within(0.3))[:, None]
    covered = rows[:, :, None] & columns[:, None, :] & (within(1) < 0)[:, None, None]
    return batch.masked_fill(covered[:, None], 0).contiguous(memory_format=torch.channels_last)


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
