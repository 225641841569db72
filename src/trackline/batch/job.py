"""One file's work: whether it is finished, and how it is done so that a kill at any moment loses nothing."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from trackline import __version__
from trackline.errors import InputError
from trackline.io.guard import Guard, guarded_by, read_record, sampled_digest
from trackline.io.kinds import names_file, split_model_name
from trackline.io.output import put_in_place

MODELS_VARIABLE = "TRACKLINE_MODELS"


@dataclass(frozen=True)
class Job:
    """The call ``function(source, **outputs, **arguments)``. Workers import the function by its name.

    The function is given hidden folders to write in. Whatever it leaves there is then moved into place.
    """

    function: Callable[..., object]
    source: Path
    outputs: Mapping[str, Path]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    """The batch's output folder, which only one batch may use at a time."""

    def key(self) -> str:
        """A digest of the function, its arguments, and the size and time of each file that they name."""
        seqinfo = self.source.parent.parent / "seqinfo.ini" if self.source.parent.name == "det" else None
        models = os.environ.get(MODELS_VARIABLE)
        facts = [__version__, self.function.__qualname__, self.source, seqinfo, self.arguments]
        facts += [[path.name for path in self.outputs.values()], models and Path(models)]
        return hashlib.sha256(repr(_describe(facts)).encode(errors="replace")).hexdigest()

    def has_format_1_record(self) -> bool:
        """Whether the outputs match a record of format 1, which lists all of a job's files but not their input."""
        outputs = list(self.outputs.values())
        with suppress(OSError, ValueError, LookupError, TypeError):
            files = read_record(outputs[0])["files"]
            return all(sampled_digest(outputs[place].with_name(name)) == digest for place, name, digest in files)
        return False

    def run(self, guard: Guard) -> None:
        """Make the outputs, and have `guard` put them in place."""
        self.clean()
        token = secrets.token_hex(4)  # a lost worker may yet be writing
        staged = {name: _staging(out) / token / out.name for name, out in self.outputs.items()}
        try:
            for path in staged.values():
                path.parent.mkdir(mode=0o700, parents=True)
            with guarded_by(None):
                self._call(staged)
            with guarded_by(guard):
                for name, out in self.outputs.items():
                    for path in sorted(staged[name].parent.iterdir()):
                        put_in_place(path, out.with_name(path.name))
        finally:
            self.clean()

    def clean(self) -> None:
        """Remove what an unfinished attempt left behind."""
        for out in self.outputs.values():
            shutil.rmtree(_staging(out), ignore_errors=True)

    def size(self) -> int:
        """The source's bytes."""
        return sum(size for _, size, _ in _stamps(self.source))

    def _call(self, staged: Mapping[str, Path]) -> None:
        try:
            self.function(self.source, **staged, **self.arguments)
        except InputError as error:
            message = str(error)
            for name, out in self.outputs.items():
                message = message.replace(str(staged[name]), str(out))
            raise InputError(message) from error
        for name, out in self.outputs.items():
            if not staged[name].exists():
                raise OSError(f"{out} was not written: is another run using the same folder?")


def _staging(out: Path) -> Path:
    return out.with_name(f".{out.name}.partial")


def _describe(value: Any) -> Any:
    """Plain data that changes whenever `value`, or a file that it names, does."""
    if isinstance(value, os.PathLike) or names_file(value):
        layout, file = split_model_name(value)
        return layout + Path(file).name, _stamps(Path(file))
    if isinstance(value, str | int | float | None):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        return _describe({each.name: getattr(value, each.name) for each in fields(value)})
    if isinstance(value, Mapping):
        return [(name, _describe(value[name])) for name in sorted(value)]
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    return secrets.token_hex()  # a function or an array cannot be compared, so its work is always done again


def _stamps(path: Path) -> list[tuple[str, int, int]]:
    stamps = []
    for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
        with suppress(OSError):
            if not file.is_dir():
                stat = file.stat()
                stamps.append((file.relative_to(path).as_posix(), stat.st_size, stat.st_mtime_ns))
    return stamps
