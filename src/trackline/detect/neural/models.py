"""Where pretrained models come from: the folder in ``TRACKLINE_MODELS``, else the Hugging Face hub."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from trackline.errors import InputError, require
from trackline.io.kinds import split_model_name

T = TypeVar("T")

FOLDER_VARIABLE = "TRACKLINE_MODELS"
_LARGEST_INSPECTED = 64 * 2**20
"""Bytes. Bigger files in the models folder are not opened just to learn their tensor layout."""


class ModelUnavailableError(InputError):
    """A model is neither in the models folder nor to be had from the hub."""


@dataclass(frozen=True, kw_only=True)
class Model:
    """One published model file."""

    file: str
    sha256: str
    size: int
    """Bytes."""
    repository: str | None = None
    """Its name on the Hugging Face hub, if it is there."""
    revision: str | None = None
    address: str = ""
    """Where its makers publish it, if not on the hub."""

    def is_at(self, path: Path) -> bool:
        """Whether a file holds exactly this model, whatever its name."""
        if path.stat().st_size != self.size:
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256

    @property
    def url(self) -> str:
        """Where a person can download it."""
        return self.address or f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.file}"


def find_model(purpose: str, *models: Model, recognise: Callable[[Path], bool] | None = None) -> Path:
    """The file of the first of `models` that can be had.

    Looks in the models folder for each model's content, then for a file that `recognise` accepts by its tensor layout,
    then downloads the first model that is on the hub. `purpose` completes "the model for ...".
    """
    files = _local_files()
    for path in (path for model in models for path in files if model.is_at(path)):
        return path
    for path in files:
        if recognise and path.stat().st_size <= _LARGEST_INSPECTED and _accepts(recognise, path):
            return path
    published = next((model for model in models if model.repository), None)
    reason = "it is not on the Hugging Face hub"
    if published:
        require("huggingface_hub")
        try:
            return _download(published)
        except OSError as error:
            reason = f"the download failed ({first_line(error)})"
    folder = os.environ.get(FOLDER_VARIABLE)
    place = f"in {folder}" if folder else f"in a folder, and set {FOLDER_VARIABLE} to that folder"
    raise ModelUnavailableError(
        f"no model for {purpose}: {reason}. Get {(published or models[0]).url} and put it {place}"
    )


def load_once(load: Callable[..., T], name: str, **options: Any) -> T:
    """``load(name, **options)``, cached, so that a batch loads a model once and not for each file.

    The model is loaded again if its file or ``TRACKLINE_MODELS`` has changed.
    """
    path = Path(split_model_name(name)[1])
    file = (path.resolve(), path.stat().st_mtime_ns) if path.is_file() else None
    return cast(T, _cached(load, name, (file, os.environ.get(FOLDER_VARIABLE)), **options))


@lru_cache(maxsize=4)  # faces, plates, a user's detector and an embedder
def _cached(load: Callable[..., Any], name: str, version: object, **options: Any) -> Any:
    return load(name, **options)


def first_line(error: Exception) -> str:
    """The gist of a library's error, which may run to paragraphs."""
    return str(error).strip().partition("\n")[0].partition(". ")[0][:200] or type(error).__name__


def _local_files() -> list[Path]:
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        return []
    if not Path(folder).expanduser().is_dir():
        raise InputError(f"{FOLDER_VARIABLE} is {folder}, which is not a folder: correct it or unset it")
    return sorted(path for path in Path(folder).expanduser().glob("*.[oO][nN][nN][xX]") if path.is_file())


def _accepts(recognise: Callable[[Path], bool], path: Path) -> bool:
    try:
        return recognise(path)
    except InputError:  # an unreadable neighbour must not hide a good model
        return False


def _download(model: Model) -> Path:
    from huggingface_hub import hf_hub_download

    for force in (False, True):  # a damaged copy in the cache is fetched once more
        try:
            path = Path(
                hf_hub_download(str(model.repository), model.file, revision=model.revision, force_download=force)
            )
        except Exception as error:  # the hub's client passes on its HTTP library's own errors
            raise OSError(first_line(error)) from error
        if model.is_at(path):
            return path
    raise OSError(f"{path} does not have the SHA-256 {model.sha256}")
