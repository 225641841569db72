"""A table as the user gave it, whose cells become numbers or an error that says where."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trackline.errors import InputError
from trackline.tables import Footage, Skeleton, to_series
from trackline.types import Bools, Floats, Ints

FORMULA = r"\s*[=+\-@]|[\t\r]"
"""How a cell starts that a spreadsheet would run."""
FRAME_KEYS = (
    *("frame", "frameid", "framenumber", "framenum", "frameno", "framenr", "frameindex", "frameidx"),
    *("slicen", "sliceno"),  # ImageJ's Manual Tracking has "Slice n°"
)

_EXACT = 2**53  # whole numbers below this survive a float
_ABSENT = ["", "na", "n/a", "#n/a", "null", "none"]
_THOUSANDS = r"^[+-]?[1-9]\d{{0,2}}[{}]\d{{3}}$"
_WORD = r"^[a-hj-mo-zA-HJ-MO-Z]"  # no number, nor inf, nan or a word for nothing, starts so
_CLOCK = r"^([0-9]+):([0-9]{2}):([0-9]{2}(?:[.,][0-9]+)?)$"  # 10:01 could be hours or minutes
_FORMATTED = r"[^0-9.,eE+-]|\d-$|[.,]\d{3}([.,]|$)"
_WIDE = [chr(code) for code in range(0xFF0B, 0xFF1A)] + ["\N{MINUS SIGN}"], list("+,-./0123456789-")  # full-width forms
_FRACTION = r"^[+-]?\d*[{}]\d+([eE][+-]?\d+)?$"


def key(name: str) -> str:
    """A column name without case, punctuation or a unit of pixels: ``"Track ID"`` is ``"trackid"``."""
    return re.sub(r"[\W_]+", "", re.sub(r"[\s_(\[]+(px|pixels?)[)\]]?\s*$", "", name.lower()))


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns of a file or data frame. Those of a text file may be strings until they are asked for as numbers."""

    origin: str
    """What messages call the table."""
    cells: pl.DataFrame
    named: bool = True
    """Whether the user named the columns. If not, they are "column 1", "column 2" and so on."""
    lines: Ints | None = None
    """Each row's line in a text file."""
    separator: str | None = None
    skeleton: Skeleton | None = None
    """What a pose file says of its keypoints."""
    first_frame: int | None = None
    """The number of the first frame, if the file's format fixes it."""
    footage: Footage | None = None
    """What the file says of the recording."""

    @classmethod
    def of(cls, origin: str, columns: Mapping[Any, Any], **facts: Any) -> "Sheet":
        """A sheet of any columns, by name. `facts` are the other fields."""
        return cls(origin, pl.DataFrame([to_series(str(name), cells) for name, cells in columns.items()]), **facts)

    def __len__(self) -> int:
        return self.cells.height

    def find(self, *keys: str) -> str | None:
        """The name of the column that has the first of these `key`s, if any."""
        for wanted in keys:
            names = self._names.get(wanted, [])
            if len(names) > 1:
                raise InputError(f"{self.origin}: columns {names[0]!r} and {names[1]!r} have one name: remove one")
            if names:
                return names[0]
        return None

    def error(self, row: int, message: str) -> InputError:
        """An error about one row."""
        place = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return InputError(f"{self.origin}, {place}: {message}")

    def refuse(self, bad: Bools, name: str, problem: str) -> None:
        """Raise an error that quotes the first `bad` cell of a column, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            cell = self._column(name)[row]
            shown = "empty" if cell is None else repr(f"{cell:.15g}" if isinstance(cell, float) else str(cell)[:40])
            raise self.error(row, f"{name} is {shown}: {problem}")

    def numbers(self, name: str, *, optional: bool = False) -> Floats:
        """A column as finite numbers. If `optional`, empty cells are NaN, and NaN and infinity pass."""
        values, unreadable = self._parse(name)
        if unreadable.any():
            doubt = "no cell shows whether that marks decimals or thousands: write one more decimal place, or no mark"
            self.refuse(unreadable & ~np.isnan(values), name, doubt)
            self.refuse(unreadable, name, "write a plain number, with no unit or note")
        if not optional:
            self.refuse(~np.isfinite(values), name, "a number is needed")
        return values

    def integers(self, name: str, *, empty: int | None = None) -> Ints:
        """A column of whole numbers, which may be written like ``3.0``. Empty cells are `empty`, if that is given."""
        values = self.numbers(name, optional=empty is not None)
        if empty is not None:
            values = np.where(np.isnan(values), empty, values)
        self.refuse(values != np.rint(values), name, "a whole number is needed")
        self.refuse(np.abs(values) >= _EXACT, name, "the limit is 9e15")
        return values.astype(np.int64)

    def seconds(self, name: str) -> Floats:
        """A column of durations, times of day or dates, as seconds; dates count from the first. Other cells are NaN."""
        column = self._column(name)
        if column.dtype == pl.String:
            text = self.text(name)
            hours, minutes, seconds = text.str.extract_groups(_CLOCK).struct.unnest()
            if not seconds.null_count():
                seconds = seconds.str.replace(",", ".", literal=True).cast(pl.Float64)
                return (3600 * hours.cast(pl.Float64) + 60 * minutes.cast(pl.Float64) + seconds).to_numpy()
            column = text.str.replace("T", " ").str.to_datetime("%F %T%.f", strict=False)
        if column.dtype in (pl.Datetime, pl.Date):
            column = column - column[:1]
        if column.dtype not in (pl.Duration, pl.Time):
            return np.full(len(self), np.nan)
        return np.asarray(column.cast(pl.Duration("us")).dt.total_microseconds().to_numpy() / 1e6)

    def is_numeric(self, name: str) -> bool:
        """Whether every cell of a column is a number or empty."""
        column = self._column(name)
        if column.dtype == pl.String and column.head(1).str.contains(_WORD).any():  # spares a long column of names
            return False
        return not self._parse(name)[1].any()

    def has_numbers(self, name: str) -> bool:
        """Whether a column is meant to be numbers: it has at least one, or no rows."""
        return not len(self) or bool(np.isfinite(self._parse(name)[0]).any())

    def text(self, name: str) -> pl.Series:
        """A column as strings, less outer spaces and the apostrophe that `write_csv` puts before a formula."""
        column = self._column(name).cast(pl.String).fill_null("")
        return column if self.separator is None else column.str.strip_chars().str.replace(f"^'({FORMULA})", "${1}")

    def values(self, name: str) -> NDArray[Any]:
        """A column that trackline only carries along: as numbers if nothing is lost by that, else as it is."""
        if self.separator is None or self._column(name).dtype != pl.String:
            return self._column(name).to_numpy(writable=True)
        text = self.text(name)
        whole = text.cast(pl.Int64, strict=False)
        if not whole.null_count() and whole.cast(pl.String).equals(text):
            return whole.to_numpy(writable=True)
        is_code = text.str.contains(r"^(0\d|\+|\(|-?\d{16,}$)|-$|\d[\s']\d").any()
        if not is_code and not self._ambiguous(text).any() and self.is_numeric(name):
            return self.numbers(name, optional=True)
        return text.to_numpy()

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.cells.columns:
            names.setdefault(key(name), []).append(name)
        return names

    def _column(self, name: str) -> pl.Series:
        return self.cells[name].alias("")  # Polars takes some names, such as ^a$, for patterns

    def _parse(self, name: str) -> tuple[Floats, Bools]:
        """A column's numbers, and which cells hold something else."""
        column = self._column(name)
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            return column.cast(pl.Float64).to_numpy(writable=True), np.zeros(len(column), bool)
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return np.full(len(column), np.nan), np.ones(len(column), bool)
        values = column.cast(pl.String).cast(pl.Float64, strict=False)
        unreadable = np.zeros(len(column), bool)
        if values.null_count() > column.null_count():
            text = _plain_numbers(column.cast(pl.String))
            values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            unreadable = (values.is_null() & ~text.fill_null("").str.to_lowercase().is_in(_ABSENT)).to_numpy()
            return values.to_numpy(writable=True), unreadable | self._ambiguous(text)
        if self.separator in (None, ",", " "):
            return values.to_numpy(writable=True), unreadable
        return values.to_numpy(writable=True), self._ambiguous(column)

    def _ambiguous(self, column: pl.Series) -> Bools:
        """Cells like 1,234 or 1.234, in a table that does not show the mark to be its decimal one."""
        column, doubtful = column.cast(pl.String), np.zeros(len(self), bool)
        for mark in ",.":
            grouped = column.str.strip_chars().str.contains(_THOUSANDS.format(mark)).fill_null(False)
            if grouped.any() and mark not in self._decimal_marks:
                doubtful |= grouped.to_numpy()
        return doubtful

    @cached_property
    def _decimal_marks(self) -> str:
        text = pl.col(pl.String).str.strip_chars()

        def is_shown(mark: str) -> bool:
            proof = text.str.contains(_FRACTION.format(mark)) & ~text.str.contains(_THOUSANDS.format(mark))
            return any(column.item() for column in self.cells.select(proof.any()))

        return "".join(filter(is_shown, ",.")) or ("" if self.separator == ";" else ".")


def _plain_numbers(cells: pl.Series) -> pl.Series:
    """Numbers as spreadsheets show them, such as (5), 5- or 1,234.5, with a leading minus and no thousands marks.

    A point or comma is taken to mark thousands only if the column uses the other one, and never it, for decimals.
    """
    text = cells.str.strip_chars()
    if not text.str.contains(_FORMATTED).any():
        return text
    text = text.str.replace_many(*_WIDE).str.replace(r"^\((\d[^()]*)\)$|^(\d.*)-$", "-${1}${2}")
    for mark, decimal in ((r"[\s']", ".,"), (",", "."), (r"\.", ",")):
        grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d+)?$")
        shows_decimal = text.str.contains(rf"[{decimal}](\d{{1,2}}|\d{{4,}})$|{mark}\d+[{decimal}]").any()
        if len(decimal) > 1 or (shows_decimal and not (text.str.contains(mark) & ~grouped).any()):
            text = text.str.replace_all(mark, "").zip_with(grouped.fill_null(False), text)
    return text
