"""The rule that no command destroys a file, other than its own unchanged output for the same input.

A `Guard` leaves a record of each file that it puts in place, in a hidden folder beside the file. Whatever is in the
way and does not match its record is renamed. A lost record therefore costs a spare copy, and never a file.
"""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from trackline.errors import InputError
from trackline.io.kinds import is_footage, is_path
from trackline.io.output import active_guard, hidden_beside

RECORD_FORMAT = 2
RECORDS = ".trackline"
"""The hidden folder, beside the outputs, that says what each was made from."""

_SAMPLED_BYTES = 2**20  # at each end of a file
_LARGE_BYTES = 2**26

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Guard:
    """Puts the outputs of one command on its inputs in place."""

    command: str
    inputs: tuple[Path, ...]
    key: str | None = None
    """A digest of a batch job's settings, by which a later run knows that the job is finished."""
    discard: bool = False
    """Delete what is in the way. This is for ``anonymize --overwrite``, where a spare copy could be a leak."""

    def objection(self, out: Path) -> str | None:
        """Why the file at `out` must be kept, as the end of a sentence. None if replacing it loses nothing."""
        if not out.is_file() or not out.stat().st_size:
            return None
        record = read_record(out)
        if record.get("format") != RECORD_FORMAT:
            return "is not on record as a result for this input"
        if record.get("origin") != self._origin(out):
            return "was written for another input, or by another command"
        return None if record.get("digest") == _digest(out) else "was changed after it was written"

    def refusal(self, outputs: Iterable[Path]) -> str | None:
        """The error message if one of `outputs` must be kept, else None. It is for commands that make no spare copy."""
        for out in outputs:
            if why := self.objection(out):
                return f"{out} exists, and {why}: choose another name or folder, or pass --overwrite"
        return None

    def is_finished(self, out: Path) -> bool:
        """Whether `out` was made from these inputs with this `key`, and is unchanged."""
        record = read_record(out)
        if record.get("key") != self.key or not out.is_file():
            return False
        stat = out.stat()
        if stat.st_size > _LARGE_BYTES and record.get("stamp") == [stat.st_size, stat.st_mtime_ns]:
            return record.get("origin") == self._origin(out)  # so that resuming does not read every finished video
        return (record.get("origin"), record.get("digest")) == (self._origin(out), _digest(out))

    def prepare(self, staged: Path, out: Path) -> None:
        """Clear the way for the finished file `staged` to be renamed to `out`, and record it."""
        digest, stat = _digest(staged), staged.stat()
        if not self.discard and (why := self.objection(out)):
            same = out.stat().st_size == stat.st_size and _digest(out) == digest
            if not same:
                set_aside(out, why)
        record: dict[str, Any] = {
            "format": RECORD_FORMAT,
            "origin": self._origin(out),
            "key": self.key,
            "digest": digest,
        }
        record["footage"] = [mark for path in self.inputs if (mark := _footage_mark(path))]
        temporary = hidden_beside(staged)
        with suppress(OSError):  # in a shared folder, the records may belong to someone else
            temporary.write_text(json.dumps(record | {"stamp": [stat.st_size, stat.st_mtime_ns]}))
            _record_path(out).parent.mkdir(exist_ok=True)
            temporary.replace(_record_path(out))
        temporary.unlink(missing_ok=True)

    def _origin(self, out: Path) -> str:
        facts = [self.command, *(_identity(path, out.parent) for path in self.inputs)]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


@contextmanager
def protecting(command: str, inputs: Iterable[Any], *, discard: bool = False) -> Iterator[Guard]:
    """Within the block, every `atomic` output follows the rule. Values in `inputs` that name no file are ignored."""
    paths = tuple(Path(path) for path in inputs if is_path(path) and os.path.exists(path))  # noqa: PTH110 (never raises)
    with guarded_by(guard := Guard(command, paths, discard=discard)):
        yield guard


@contextmanager
def guarded_by(guard: Guard | None) -> Iterator[None]:
    """Make this the guard of the `atomic` outputs within the block. With None, they replace what is there."""
    token = active_guard.set(guard)
    try:
        yield
    finally:
        active_guard.reset(token)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse a folder that another batch is writing to. The system frees the lock however the process ends."""
    with ExitStack() as stack:
        with suppress(OSError):  # the folder is read-only, or its file system has no locks
            (folder / RECORDS).mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((folder / RECORDS / "lock").open("a")).fileno()
            try:
                if sys.platform == "win32":
                    import msvcrt

                    msvcrt.locking(lock, msvcrt.LK_NBLCK, 1)
                else:
                    import fcntl

                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise InputError(f"another batch is writing to {folder}: wait for it, or choose another") from None
        yield


def set_aside(path: Path, why: str) -> None:
    """Rename a file to ``NAME.1.bak``, or the next free number, and say so. No pattern like ``*.csv`` picks it up."""
    names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    _log.warning("%s %s, so it is kept as %s.", path, why, kept)


def read_record(out: Path) -> dict[str, Any]:
    """The record of an output, of any format. It is empty if there is none that can be read."""
    try:
        return dict(json.loads(_record_path(out).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def was_made_from_other_footage(table: Path, source: Path) -> bool:
    """Whether the record of `table` says that it was made from a video or pictures other than `source`."""
    marks, own = read_record(table).get("footage"), _footage_mark(source)
    return isinstance(marks, list) and bool(marks) and own is not None and own not in marks


def sampled_digest(path: Path) -> str:
    """A digest of a file's size and of both its ends, which tells recordings apart without reading them whole."""
    with path.open("rb") as file:
        head, size = file.read(_SAMPLED_BYTES), path.stat().st_size
        file.seek(max(size - _SAMPLED_BYTES, len(head)))
        return f"{size}:{hashlib.sha256(head + file.read()).hexdigest()}"


def _record_path(out: Path) -> Path:
    return out.parent / RECORDS / f"{out.name}.done"


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:
        return None


def _identity(path: Path, folder: Path) -> list[str]:
    """What makes an input the same input, as seen from an output's folder.

    Footage is known by its content, because cameras use the same names again. A table is known by its path, because
    people correct tables in place. A folder is known by its path and its first picture or video.
    """
    mark = _footage_mark(path)
    if mark and path.is_file():
        return [mark]
    place = path.resolve()
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        place = Path(os.path.relpath(place, folder.resolve()))
    return [place.as_posix(), *([mark] if mark else [])]


def _footage_mark(path: Path) -> str | None:
    """The `sampled_digest` of a video or picture, or of the first one in a folder. None for anything else."""
    files = (path, *sorted(path.glob("[!.]*")))
    return next((sampled_digest(file) for file in files if file.is_file() and is_footage(file)), None)
