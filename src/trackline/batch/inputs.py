"""Finds the inputs in what the user names, and gives each an output name."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from trackline.errors import InputError
from trackline.io.kinds import (
    PICTURE_SUFFIXES,
    TABLE_SUFFIXES,
    VIDEO_SUFFIXES,
    holds_only_labels,
    is_footage,
    is_live,
    public_name,
)
from trackline.io.output import PathLike
from trackline.io.tables.dataset import Sequence as MotSequence
from trackline.io.tables.dataset import find_sequences

Kind = Literal["video", "still", "pictures", "sequence", "table"]
"""A video file, one picture, a folder of pictures, a MOT sequence folder, or a detection file (or YOLO's folder)."""

_NAMED = 10  # skipped files of one extension

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """One thing to track or mask."""

    path: Path
    kind: Kind
    name: str
    """Where its output goes in the output folder, without an extension."""

    def output(self, folder: PathLike, suffix: str) -> Path:
        """Its output's path."""
        return Path(folder, self.name + suffix)


def find_inputs(sources: Sequence[PathLike], *, stills: bool = False, leave: Iterable[PathLike] = ()) -> list[Input]:
    """The files named, and whatever the folders named hold at any depth, outside the folders to `leave`.

    A folder of pictures is one input, unless `stills` makes each picture one. Where there is footage, tables are
    taken for notes or earlier results. A warning names whatever is skipped.
    """
    avoided, found = {Path(folder).resolve() for folder in leave}, []
    for source in sources:
        path = Path(source)
        if is_live(source):
            raise InputError(f"{public_name(source)} is live, and cannot be one of a batch: give it alone")
        if not path.is_dir():
            sequence = path.absolute().parent.parent if path.absolute().parent.name == "det" else None
            kind = _kind(path) or ("video" if is_footage(path) else "table")
            found.append(Input(path, kind, sequence.name if sequence else path.stem))
            continue
        inside, others = _walk(path, Path(), stills, avoided)
        footage = [item for item in inside if item.kind in ("video", "still", "sequence")]
        chosen = footage or [item for item in inside if item.kind == "pictures"] or inside
        taken = set(chosen)
        _name_skipped([*others, *(item.path for item in inside if item not in taken)])
        if not chosen:
            raise InputError(f"{path} holds no videos, pictures, MOT sequences or detection files")
        found += chosen
    return _named_apart(list({item.path.absolute(): item for item in found}.values()))


def _kind(file: Path) -> Kind | None:
    kinds: dict[Kind, Iterable[str]] = {"video": VIDEO_SUFFIXES, "still": PICTURE_SUFFIXES, "table": TABLE_SUFFIXES}
    return next((kind for kind, suffixes in kinds.items() if file.suffix.lower() in suffixes), None)


def _walk(folder: Path, place: Path, stills: bool, avoided: set[Path]) -> tuple[list[Input], list[Path]]:
    """The possible inputs in a folder whose outputs go to `place`, and the other visible files."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    folders = [path for path in entries if path.is_dir() and path.resolve() not in avoided]
    name = place.as_posix() if place.parts else folder.resolve().name
    kinds = {path: _kind(path) for path in entries if not path.is_dir()}
    if find_sequences(folder) == [sequence := MotSequence(folder)] and list(kinds.values()).count("video") < 2:
        loose = [path for path, kind in kinds.items() if kind in ("video", "still") and path != sequence.video]
        return [Input(folder, "sequence", name)], loose if sequence.video else []
    found = [Input(path, kind, (place / path.stem).as_posix()) for path, kind in kinds.items() if kind]
    used = {item.path for item in found}
    if holds_only_labels(folder) and "video" not in kinds.values():
        found = [Input(folder, "table", name)]
    elif not stills:
        pictures = {item.path for item in found if item.kind == "still"}
        found, used = [item for item in found if item.kind != "still"], used - pictures
        if pictures and len(pictures) >= len(found) and not any(item.kind == "video" for item in found):
            found, used = [Input(folder, "pictures", name)], pictures
    others = [path for path in kinds if path not in used]
    for path in folders:
        deeper = _walk(path, place / path.name, stills, avoided | {folder.resolve()})  # a link may lead back up
        found += deeper[0]
        others += deeper[1]
    return found, others


def _name_skipped(paths: list[Path]) -> None:
    """Say what was passed over, a line for each extension."""
    groups: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        groups["/" if path.is_dir() else path.suffix.lower()].append(str(path))
    for names in groups.values():
        more = f" and {len(names) - _NAMED:,} more of the kind" if len(names) > _NAMED else ""
        _log.warning("Skipped %s%s. To try one, name it as an input.", ", ".join(names[:_NAMED]), more)


def _named_apart(inputs: list[Input]) -> list[Input]:
    """Make the output names unique, by adding the folders' names or else the extensions to those that clash."""
    groups: dict[str, list[Input]] = defaultdict(list)
    for item in inputs:
        groups[item.name.casefold()].append(item)
    names = {}
    for group in (group for group in groups.values() if len(group) > 1):
        paths = [Path(os.path.normpath(item.path.absolute())) for item in group]
        root = os.path.commonpath([path.parent for path in paths])
        beside = len({path.parent for path in paths}) == 1
        stems_differ = len({str(path.with_suffix("")).casefold() for path in paths}) == len(paths)
        for item, path in zip(group, paths):
            name = (path.with_suffix("") if stems_differ else path).relative_to(root)
            names[item] = (Path(item.name).parent / name if beside else name).as_posix()
    return [replace(item, name=names.get(item, item.name)) for item in inputs]
