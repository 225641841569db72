"""Finds the inputs in what the user names, and gives each an output name."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from trackline.errors import InputError
from trackline.io.kinds import PICTURE_SUFFIXES, TABLE_SUFFIXES, VIDEO_SUFFIXES, is_live, public_name
from trackline.io.output import PathLike
from trackline.io.tables.dataset import find_sequences

Kind = Literal["video", "still", "pictures", "sequence", "table"]
"""A video file, one picture, a folder of pictures, a MOT sequence folder, or a detection file."""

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
    taken for notes or earlier results.
    """
    avoided, found = {Path(folder).resolve() for folder in leave}, []
    for source in sources:
        path = Path(source)
        if is_live(source):
            raise InputError(f"{public_name(source)} is live, and cannot be one of a batch: give it alone")
        if not path.is_dir():
            sequence = path.absolute().parent.parent if path.absolute().parent.name == "det" else None
            found.append(Input(path, _kind(path) or "table", sequence.name if sequence else path.stem))
            continue
        inside = _walk(path, Path(), stills, avoided)
        footage = [item for item in inside if item.kind in ("video", "still", "sequence")]
        if not (chosen := footage or [item for item in inside if item.kind == "pictures"] or inside):
            raise InputError(f"{path} holds no videos, pictures, MOT sequences or detection files")
        if left := [item.path for item in inside if item.kind == "pictures" and footage]:
            _log.info("Left out %d folders of pictures, such as %s: name them to take them.", len(left), left[0])
        found += chosen
    return _named_apart(list({item.path.absolute(): item for item in found}.values()))


def _kind(file: Path) -> Kind | None:
    kinds: dict[Kind, Iterable[str]] = {"video": VIDEO_SUFFIXES, "still": PICTURE_SUFFIXES, "table": TABLE_SUFFIXES}
    return next((kind for kind, suffixes in kinds.items() if file.suffix.lower() in suffixes), None)


def _walk(folder: Path, place: Path, stills: bool, avoided: set[Path]) -> list[Input]:
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    folders = [path for path in entries if path.is_dir() and path.resolve() not in avoided]
    name = place.as_posix() if place.parts else folder.resolve().name
    kinds = {path: _kind(path) for path in entries if not path.is_dir()}
    if [item.folder for item in find_sequences(folder)] == [folder] and list(kinds.values()).count("video") < 2:
        return [Input(folder, "sequence", name)]
    found = [Input(path, kind, (place / path.stem).as_posix()) for path, kind in kinds.items() if kind]
    if not stills:
        pictures, others = (sum((item.kind == "still") is which for item in found) for which in (True, False))
        found = [item for item in found if item.kind != "still"]
        if pictures and pictures >= others and not any(item.kind == "video" for item in found):
            found = [Input(folder, "pictures", name)]
    avoided = avoided | {folder.resolve()}  # a link may lead back up
    return found + [item for path in folders for item in _walk(path, place / path.name, stills, avoided)]


def _named_apart(inputs: list[Input]) -> list[Input]:
    """Inputs that share a name take their folders' names too, or else keep their extensions."""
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
