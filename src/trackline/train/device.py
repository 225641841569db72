"""The PyTorch device to train on."""

import torch

from trackline.errors import InputError


def find_device(name: str) -> torch.device:
    """The device of this name, once it has been seen to work. "auto" is a GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"PyTorch has no device {name!r} here: use cpu, or cuda with a GPU build of it") from error
    return torch.device(name)
