"""Data set folders in MOTChallenge's layout, and their ``seqinfo.ini``."""

import configparser
import math
import re
from dataclasses import dataclass
from pathlib import Path

from trackline.errors import InputError
from trackline.io.kinds import TABLE_SUFFIXES
from trackline.io.output import PathLike
from trackline.tables import Footage


@dataclass(frozen=True)
class Sequence:
    """A folder with any of ``seqinfo.ini``, ``det/``, ``gt/gt.txt`` and ``img1/``."""

    folder: Path

    @property
    def name(self) -> str:
        """The folder's name, which a result file takes too."""
        return self.folder.resolve().name if self.folder.name in ("", "..") else self.folder.name

    @property
    def footage(self) -> Footage:
        """The frame rate, length and picture size, as far as ``seqinfo.ini`` gives them."""
        path = self.folder / "seqinfo.ini"
        return _read_seqinfo(path) if path.is_file() else Footage()

    @property
    def truth(self) -> Path | None:
        """The ground truth file."""
        return find_table(self.folder / "gt", "gt") or find_table(self.folder, "gt")

    @property
    def video(self) -> Path | None:
        """The folder of images, or a file named video."""
        return next(
            (path for path in (self.folder / "img1", *sorted(self.folder.glob("video.*"))) if path.exists()), None
        )

    def detections(self, detector: str | None = None) -> Path:
        """``det/<detector>.txt``. With no name: ``det/det.txt``, or else the only file there."""
        present = list_tables(self.folder / "det")
        if found := find_table(self.folder / "det", detector or "det"):
            return found
        if detector is None and len(present) == 1:
            return present[0]
        names = ", ".join(path.stem for path in present)
        cure = f": pass --detector with one of {names}" if present else ""
        raise InputError(f"{self.folder} has no det/{detector or 'det'}.txt{cure}")


def find_sequences(folder: PathLike) -> list[Sequence]:
    """The sequences in a data set folder, by name; or the folder itself if it is one. Empty if there are none."""
    root = Path(folder)
    if not root.is_dir():
        return []
    inside = [Sequence(path) for path in sorted(root.iterdir()) if path.name != "gt" and _is_sequence(path)]
    return inside or ([Sequence(root)] if _is_sequence(root) else [])


def list_tables(folder: Path) -> list[Path]:
    """The visible files in a folder that have a table's extension."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in TABLE_SUFFIXES and path.is_file())


def find_table(folder: Path, stem: str) -> Path | None:
    """The file of this name in a folder, whichever table extension it has."""
    return next((path for suffix in TABLE_SUFFIXES if (path := folder / f"{stem}{suffix}").is_file()), None)


def footage_above(path: Path) -> Footage:
    """What ``seqinfo.ini`` says, for a file in a sequence's ``det`` or ``gt`` folder."""
    folder = path.absolute().parent
    return Sequence(folder.parent).footage if folder.name in ("det", "gt") else Footage()


def _is_sequence(folder: Path) -> bool:
    marks = ("seqinfo.ini", "det", "gt", "gt.txt")
    return folder.is_dir() and not folder.name.startswith(".") and any((folder / mark).exists() for mark in marks)


def _read_seqinfo(path: Path) -> Footage:
    from trackline.io.tables.text import read_text  # it loads Polars, which listing a batch's folders does not need

    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_string("\n".join(line.strip() for line in read_text(path).split("\n")), str(path))
    except configparser.Error as error:
        raise InputError(f"{path} is not a [Sequence] section of name=value lines: {error.message}") from error
    section = next((parser[name] for name in parser.sections() if name.strip().lower() == "sequence"), None)
    if section is None:
        raise InputError(f"{path} has no [Sequence] section")

    values = {re.sub(r"[\W_]", "", name).replace("fps", "framerate"): value for name, value in section.items()}

    def number(name: str, whole: bool = True) -> float:
        text = values.get(name.lower(), "").strip("\"'")
        try:
            value = float((text if whole else text.replace(",", ".")) or 0)
        except ValueError:
            value = math.nan
        if text and not (0 < value < 1e15 and (value.is_integer() or not whole)):
            raise InputError(f"{path}: {name} is {text!r}: a positive {'whole ' * whole}number is needed")
        return value

    size = int(number("imWidth")), int(number("imHeight"))
    length = int(number("seqLength"))
    return Footage(
        fps=number("frameRate", whole=False) or None, length=length or None, size=size if all(size) else None
    )
