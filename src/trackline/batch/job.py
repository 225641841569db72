"""One file's work: whether it is finished, and how it is done so that a kill at any moment loses nothing."""

import hashlib
import json
import logging
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

from trackline import __version__
from trackline.errors import InputError
from trackline.io.kinds import names_file

RECORD_FORMAT = 1
RECORDS = ".trackline"
"""The hidden folder, beside the outputs, that says what each was made from."""

_SAMPLED = 2**20  # bytes at each end of an output
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The call ``function(source, *outputs, **arguments)``. Workers import the function by its name.

    The function is given hidden folders to write in. Whatever it leaves there is then moved into place.
    """

    function: Callable[..., object]
    source: Path
    outputs: tuple[Path, ...]
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def key(self) -> str:
        """A digest of the function, its arguments, and the size and time of each file that they name."""
        seqinfo = self.source.parent.parent / "seqinfo.ini" if self.source.parent.name == "det" else None
        models = os.environ.get("TRACKLINE_MODELS")
        facts = [__version__, self.function.__qualname__, self.source, seqinfo, self.arguments]
        facts += [[path.name for path in self.outputs], models and Path(models)]
        return hashlib.sha256(repr(_describe(facts)).encode(errors="replace")).hexdigest()

    def recorded_key(self) -> str | None:
        """The key that the outputs were made with; None unless they are all there, as they were written."""
        key, digests = self._recorded()
        with suppress(OSError):
            return key if all(_digest(path) == digest for path, digest in digests.items()) else None
        return None

    def run(self, key: str) -> None:
        """Make the outputs. The record is written first, so that no finished output ever lacks one."""
        self.clean()
        token = secrets.token_hex(4)  # a lost worker may yet be writing
        stages = [_staging(out) / token for out in self.outputs]
        try:
            for stage in stages:
                stage.mkdir(parents=True)
            self._call([stage / out.name for stage, out in zip(stages, self.outputs)])
            made = [(place, path) for place, stage in enumerate(stages) for path in sorted(stage.iterdir())]
            files = [(place, path.name, _digest(path)) for place, path in made]
            self._record.parent.mkdir(exist_ok=True)
            self._set_aside_changed(token)
            record = _staging(self.outputs[0]) / f"{token}.done"
            record.write_text(json.dumps({"format": RECORD_FORMAT, "key": key, "files": files}))
            record.replace(self._record)
            for place, path in made:
                path.replace(self.outputs[place].with_name(path.name))
        finally:
            self.clean()

    def clean(self) -> None:
        """Remove what an unfinished attempt left behind."""
        for out in self.outputs:
            shutil.rmtree(_staging(out), ignore_errors=True)

    def size(self) -> int:
        """The source's bytes."""
        return sum(size for _, size, _ in _stamps(self.source))

    @property
    def _record(self) -> Path:
        return self.outputs[0].parent / RECORDS / f"{self.outputs[0].name}.done"

    def _recorded(self) -> tuple[str | None, dict[Path, str]]:
        """The last run's key, and the digest of each file that it wrote."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = json.loads(self._record.read_bytes())
            if record["format"] == RECORD_FORMAT:
                files = {self.outputs[place].with_name(name): digest for place, name, digest in record["files"]}
                return str(record["key"]), files
        return None, {}

    def _set_aside_changed(self, token: str) -> None:
        """An output that differs from its record may have been corrected by hand, so it is kept."""
        for path, digest in self._recorded()[1].items():
            if path.is_file() and _digest(path) != digest:
                shutil.move(path, kept := self._record.with_name(f"{path.stem}.{token}{path.suffix}"))
                _log.warning("%s was changed after it was written. That version is kept as %s.", path, kept)

    def _call(self, staged: list[Path]) -> None:
        try:
            self.function(self.source, *staged, **self.arguments)
        except InputError as error:
            message = str(error)
            for hidden, out in zip(staged, self.outputs):
                message = message.replace(str(hidden), str(out))
            raise InputError(message) from error
        for hidden, out in zip(staged, self.outputs):
            if not hidden.exists():
                raise OSError(f"{out} was not written: is another run using the same folder?")


def _staging(out: Path) -> Path:
    return out.with_name(f".{out.name}.partial")


def _describe(value: Any) -> Any:
    """Plain data that changes whenever `value`, or a file that it names, does."""
    if isinstance(value, os.PathLike) or names_file(value):
        return Path(value).name, _stamps(Path(value))
    if isinstance(value, str | int | float | None):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        return _describe(vars(value))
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


def _digest(path: Path) -> str:
    """Of the size and both ends, so that resuming need not read every video that is done."""
    with path.open("rb") as file:
        head, size = file.read(_SAMPLED), path.stat().st_size
        file.seek(max(size - _SAMPLED, len(head)))
        return f"{size}:{hashlib.sha256(head + file.read()).hexdigest()}"
