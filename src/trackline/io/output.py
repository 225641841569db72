"""Output that appears whole or not at all, with the permissions of the file that it replaces."""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from trackline.errors import InputError

if TYPE_CHECKING:
    from trackline.io.guard import Guard

PathLike = str | os.PathLike[str]

active_guard: ContextVar[Guard | None] = ContextVar("active_guard", default=None)
"""Set while a command runs, so that no writer has to be told what the command's inputs are."""


def check_output(path: PathLike, inputs: Iterable[PathLike] = (), *, overwrite: bool = True) -> None:
    """Refuse, before any work is done, an output that is an input, a folder, not to be replaced or unwritable."""
    out = Path(path)
    if out.exists():
        if any(Path(source).exists() and out.samefile(source) for source in inputs):
            raise InputError(f"{out} is also an input: choose another name for the output")
        if not out.is_file():
            kind = "a folder" if out.is_dir() else "no ordinary file"
            raise InputError(f"{out} is {kind}: give the output a file name")
        if not overwrite:
            raise InputError(f"{out} exists: choose another name, or pass --overwrite (overwrite=True)")
    folder = next(parent for parent in out.parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"cannot write {out}: {folder} is a file; choose another folder")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {out}: {folder.absolute()} is read-only; choose another folder")


def check_outputs(paths: Iterable[PathLike | None], inputs: Iterable[PathLike] = ()) -> None:
    """`check_output` for each path that is given. No two may be the same file."""
    inputs, seen = list(inputs), set()
    for path in filter(None, paths):
        check_output(path, inputs)
        if Path(path).resolve() in seen:
            raise InputError(f"{path} is named for two outputs: give each its own name")
        seen.add(Path(path).resolve())


def check_suffix(path: PathLike, content: str, suffixes: Collection[str]) -> None:
    """Refuse a name whose extension does not suit its `content`, such as "a video"."""
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"{path} cannot hold {content}: end it in {', '.join(suffixes)}")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a hidden temporary name beside `path`; rename it on success and remove it on any failure."""
    out = Path(path)
    check_output(out)
    temporary = hidden_beside(out)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(0o600 if out.exists() else 0o666)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; choose another folder") from error
    try:
        yield temporary
        put_in_place(temporary, out)
    finally:
        temporary.unlink(missing_ok=True)


def put_in_place(staged: Path, out: Path) -> None:
    """Rename a finished file to `out`. Every output passes through here, and so past the `active_guard`."""
    if out.exists():
        copy_permissions(out.stat(), staged)
    if guard := active_guard.get():
        guard.prepare(staged, out)
    staged.replace(out)


def copy_permissions(old: os.stat_result, path: Path) -> None:
    """Give a file the mode, group and owner of an older one, as far as the system allows."""
    for owner in (-1, old.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(path, owner, old.st_gid)
    with suppress(OSError):
        path.chmod(old.st_mode & 0o777)


def hidden_beside(path: Path) -> Path:
    """A new, hidden name in the same folder, for a file that is still being written."""
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
