"""Delimited text: reading it as people save it, and writing CSV that a spreadsheet will not run."""

import csv
import io
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from trackline.errors import InputError
from trackline.io.output import PathLike, atomic
from trackline.io.tables.sheet import FORMULA, FRAME_KEYS, Sheet, key

MAX_COLUMNS = 10_000

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t| "
_SAMPLE_LINES = 40
_NUMBER = r"[+-]?(?:\d+(?:[.,]\d+)?|\.\d+|\d+\.)(?:[eE][+-]?\d+)?"
_is_number = re.compile(_NUMBER).fullmatch


def read_text(path: PathLike) -> str:
    """The content of a file in UTF-8, in UTF-16 (Excel's "Unicode text") or in the Windows code page 1252.

    Line ends become ``\\n``.
    """
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    text = data.decode() if data.isascii() and b"\0" not in data else _decoded(data, path)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _decoded(data: bytes, path: PathLike) -> str:
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not readings:
        raise InputError(f'{path} is not text that can be read: save it as UTF-8 ("CSV UTF-8" in a spreadsheet)')
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))


def read_delimited(path: PathLike, text: str) -> Sheet:
    """Read a file's `text` as a table split by commas, semicolons, tabs, bars or spaces, with or without a header.

    Titles above the table, empty rows and empty unnamed columns are left out.
    """
    sample = list(islice(re.finditer(r"^.*[\w-].*$", text, re.MULTILINE), _SAMPLE_LINES))
    if not sample:
        return Sheet(str(path), pl.DataFrame(), named=False)
    try:
        separator, rows = max(((mark, [_split(line[0], mark) for line in sample]) for mark in _SEPARATORS), key=_fit)
    except csv.Error as error:
        raise InputError(f"{path} has a line too long to be a table's: give one row per line") from error
    first, named = _find_start(rows, separator)
    if first is None:
        raise InputError(f"{path} is not a table of numbers: it starts with {sample[0][0][:60]!r}")
    for title in () if named else sample[:first]:
        if _looks_like_row(title[0]):
            line = text.count("\n", 0, title.start()) + 1
            raise InputError(f"{path}, line {line}: this row is not separated like the later ones: use one separator")
    width = max(map(len, rows[first:]))
    if width > MAX_COLUMNS:
        raise InputError(f"{path} has {width} columns, and the limit is {MAX_COLUMNS}: give one row per line")
    header = _clean_header(rows[first], separator, str(path)) if named else []
    names = [name or f"column {place + 1}" for place, name in enumerate(header + [""] * (width - len(header)))]
    last = first
    if "positionx" in map(key, header):  # TrackMate repeats its header in other words, and then gives the units
        last += sum(1 for _ in takewhile(lambda row: not _count_numbers(row), rows[first + 1 :]))
    elif named and first + 1 < len(rows) and _gives_units(header, rows[first + 1]):
        last += 1
    start = sample[last].end() + 1 if named else sample[first].start()
    # Under a header, a column may be the user's own, with codes like 007 that only look like numbers.
    numeric = [] if named else [name for name, cell in zip(names, rows[first]) if _is_number(cell)]
    sheet = parse_rows(str(path), text[start:], text.count("\n", 0, start) + 1, separator, names, named, numeric)
    for name in names[len(header) :] if named else ():
        if name in sheet.cells.columns:
            sheet.refuse(sheet.cells[name].is_not_null().to_numpy(), name, "the header has fewer columns than this row")
    return sheet


def write_csv(frame: pl.DataFrame, path: PathLike) -> None:
    """Write a table whole or not at all. Text that starts like a formula gets an apostrophe before it."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        dump_csv(frame, file)


def dump_csv(frame: pl.DataFrame, file: IO[bytes], *, separator: str = ",", header: bool = True) -> None:
    """`write_csv` to an open file."""
    names = _defuse(pl.Series(frame.columns, dtype=pl.String))
    cells = pl.DataFrame([_as_cells(column.alias("")).alias(name) for column, name in zip(frame, names)])
    cells.write_csv(file, separator=separator, include_header=header, float_scientific=False)


def restored(cell: str) -> str:
    """A cell without the apostrophe that `write_csv` put before it."""
    return re.sub(f"^'({FORMULA})", r"\1", cell)


def _as_cells(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return column
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    return _defuse(column.cast(pl.String))


def _defuse(text: pl.Series) -> pl.Series:
    risky = text.str.contains(f"^(?:{FORMULA})")
    if not risky.any():
        return text
    return ("'" + text).zip_with((risky & ~text.str.contains(f"^{_NUMBER}$")).fill_null(False), text)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _count_numbers(row: list[str]) -> int:
    return sum(_is_number(cell) is not None for cell in row)


def _looks_like_row(line: str) -> bool:
    """Whether some separator splits a line into numbers and little else, as it would no title."""
    return any(_count_numbers(row := _split(line, mark)) >= max(4, 0.8 * len(row)) for mark in _SEPARATORS)


def _names_frame(row: list[str]) -> bool:
    return len(row) > 1 and not _is_number(row[0]) and any(key(cell) in FRAME_KEYS for cell in row)


def _gives_units(header: list[str], row: list[str]) -> bool:
    """Whether the row under the header holds units that change nothing: no number, no frame and no milliseconds."""
    units = dict(zip(map(key, header), map(key, row)))
    no_frame = all(units[name] in ("", "no", "frame", "frames") for name in units.keys() & set(FRAME_KEYS))
    return no_frame and not _count_numbers(row) and units.get("time", "") in ("", "s", "sec", "seconds")


def _fit(candidate: tuple[str, list[list[str]]]) -> tuple[bool, int, bool, int]:
    """A sort key for a separator and its rows. The best gives a header and the most numbers; a space loses ties."""
    separator, rows = candidate
    width = len(rows[-1])
    has_header = width > 2 and any(_names_frame(row) and abs(len(row) - width) < 2 for row in rows)
    numbers = sum(map(_count_numbers, rows)) * (2 if width > 2 and separator == "\t" else 1)
    return has_header, numbers, width > 2 and separator != " ", width


def _find_start(rows: list[list[str]], separator: str) -> tuple[int | None, bool]:
    """The row at which the table starts, and whether that is a header."""
    counts, width = [_count_numbers(row) for row in rows], len(rows[-1])
    data = next((place for place, count in enumerate(counts) if count >= max(1, min(3, max(counts)))), None)
    # A damaged first row is no title: keep it, so that it is reported.
    data = next((place for place, row in enumerate(rows[:data]) if len(row) == width and _is_number(row[0])), data)
    ranks = {}
    for place, row in enumerate(rows[:data]):
        filled = sum(map(bool, row))
        is_full = filled == width if separator == " " else filled > width / 2
        if (is_full and filled > 1) or (_names_frame(row) and filled > 2):
            ranks[place] = "positionx" in map(key, row), _names_frame(row), filled
    return (max(ranks, key=ranks.__getitem__), True) if ranks else (data, False)


def _clean_header(row: list[str], separator: str, origin: str) -> list[str]:
    names = [row[0].lstrip("# "), *row[1:]]  # NumPy's savetxt writes the header as a comment
    names = names[1:] if separator == " " and not names[0] else names
    for place, name in enumerate(names):
        if name and name in names[:place]:
            raise InputError(f"{origin}: two columns are named {name!r}: rename or remove one")
    return list(map(restored, names))


def parse_rows(
    origin: str,
    body: str,
    first_line: int,
    separator: str,
    names: list[str],
    named: bool = True,
    numeric: Sequence[str] = (),
) -> Sheet:
    """Read the rows below any header, which start on `first_line`. The `numeric` columns are expected to be numbers."""
    if separator == " " and (body.startswith(" ") or any(gap in body for gap in ("  ", "\t", "\n ", " \n"))):
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))
    if separator != " " and '"' in body:
        body = re.sub(f'("[^"]*")|(?<=[{separator}]) +(?=")', r"\1", body)
    try:
        cells = _read_cells(body, separator, names, numeric if separator in ", " else [])
    except pl.exceptions.PolarsError as error:
        raise _locate(origin, body, first_line, separator, len(names)) from error
    lines = np.arange(first_line, first_line + cells.height)
    if cells.height and all(column.null_count() for column in cells[:, 1:]):
        blank = pl.all().cast(pl.String).fill_null("").str.strip_chars(" \t\x1a") == ""
        filled = ~cells.select(pl.all_horizontal(blank)).to_series()
        cells, lines = cells.filter(filled), lines[filled.to_numpy()]
    unused = [name for name in names if name.startswith("column ") and cells[name].null_count() == cells.height]
    if not named:  # positions carry the meaning, so only the margins may go
        used = [place for place, name in enumerate(names) if name not in unused] or [0]
        unused = names[: used[0]] + names[used[-1] + 1 :]
    return Sheet(origin, cells.drop(unused) if unused else cells, named, lines, separator)


def _read_cells(body: str, separator: str, names: list[str], numeric: Sequence[str]) -> pl.DataFrame:
    """Parse the rows. The `numeric` columns are read as numbers if they all are, which halves time and memory."""
    header = separator.join(map(str, range(len(names)))) + "\n"  # Polars takes the width from the first line
    read = partial(pl.read_csv, (header + body).encode(), separator=separator)
    strings = {str(place): pl.String for place in range(len(names))}
    if numeric:
        with suppress(pl.exceptions.PolarsError):
            numbers = {str(names.index(name)): pl.Float64 for name in numeric}
            return read(schema=strings | numbers).rename(dict(zip(strings, names)))
    return read(schema=strings).rename(dict(zip(strings, names)))


def _locate(origin: str, body: str, first_line: int, separator: str, width: int) -> InputError:
    """Find the line that Polars could not read, since its own error does not say."""
    reader, line = csv.reader(io.StringIO(body), delimiter=separator, strict=True), first_line
    try:
        for row in reader:
            if len(row) > width:
                return InputError(f"{origin}, line {line}: {len(row)} columns, where earlier rows have {width}")
            line = first_line + reader.line_num
    except csv.Error:
        return InputError(f"{origin}, line {line}: a quotation mark is out of place: close or remove it")
    return InputError(f"{origin} has a quotation mark inside a cell: quote the whole cell and double the mark")
