"""Crops as the network's input, and random changes to them that keep the identity."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from trackline.detect.neural.preprocess import IMAGENET
from trackline.types import Image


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
