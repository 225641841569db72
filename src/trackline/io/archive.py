"""Saved trackers and weights: a NumPy ``.npz`` of arrays and a JSON header with a kind and a format. No pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.errors import InputError
from trackline.io.output import PathLike, atomic

Arrays = dict[str, NDArray[Any]]
Header = dict[str, Any]


def write_archive(path: PathLike, kind: str, version: int, header: Header, arrays: Arrays) -> None:
    """Write the arrays under exactly this name."""
    text = json.dumps({"kind": kind, "format": version, **header})
    named: dict[str, Any] = {"header": np.array(text), **arrays}
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **named)


def read_archive(path: PathLike, kind: str, version: int) -> tuple[Header, Arrays]:
    """The header and arrays of a file of this kind, whose format is at most `version`."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file: give the path of the {kind}")
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        found, newer = header["kind"], header["format"] > version
    except Exception as error:  # from zip, zlib, JSON, or the tokenizer that NumPy's header goes through
        raise damaged(path, kind, error) from None
    if found != kind:
        raise InputError(f"{path} holds {found}, not {kind}: give the right file")
    if newer:
        raise InputError(f"{path} has format {header['format']}, from a newer trackline: upgrade to read it")
    return header, arrays


def damaged(path: PathLike, kind: str, cause: object) -> InputError:
    """The error for a file that cannot be used."""
    return InputError(f"{path} is damaged, or holds no {kind} ({cause}): use a whole file that trackline wrote")
