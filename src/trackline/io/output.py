"""Output that appears whole or not at all."""

import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trackline.errors import InputError

PathLike = str | os.PathLike[str]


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
    temporary = out.with_name(f".{out.name}.{secrets.token_hex(4)}.partial")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; choose another folder") from error
    try:
        yield temporary
        temporary.replace(out)
    finally:
        temporary.unlink(missing_ok=True)
