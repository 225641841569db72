"""The errors that users can cure, and the wording they share."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.util import find_spec

_EXTRA_OF = {
    "av": "video",
    "cv2": "video",
    "huggingface_hub": "video",
    "jinja2": "video",
    "onnxruntime": "video",
    "torch": "train",
    "transformers": "hub",
    "optuna": "tune",
    "ray": "cluster",
    "fastapi": "review",
    "uvicorn": "review",
    "sleap_io": "pose",
    "h5py": "pose",
    "movement": "pose",
}


class InputError(ValueError):
    """A file, argument or setting is wrong. The message names it and the cure; the command exits with status 2."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the install command."""


def require(*modules: str, purpose: str = "this") -> None:
    """Raise `MissingExtraError` unless each module can be imported. The first one's extra must bring them all."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(
                f"{purpose} needs {module}, which is not installed: add the extra to the path or wheel that you "
                f'installed trackline from, as in pip install ".[{_EXTRA_OF[modules[0]]}]"'
            )


def unknown(kind: str, name: object, choices: Iterable[str], synonyms: Mapping[str, str] | None = None) -> InputError:
    """The error for a name that is not among `choices`, which suggests the nearest one."""
    names = list(choices)
    nearest = get_close_matches((synonyms or {}).get(str(name), str(name).lower()), names, n=1)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    return InputError(f"unknown {kind} {name!r}: {hint}choose from {', '.join(names)}")
