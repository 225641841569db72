"""Write the tables of `Measurements` as CSV."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl
import polars.selectors as cs

from trackline.analysis.measure import Measurements
from trackline.errors import InputError
from trackline.io.output import check_outputs, check_suffix
from trackline.io.tables.text import dump_csv, write_csv


def export(measured: Measurements, wanted: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Write each named table to its path. `tracks` goes to stdout if it has none."""
    paths = {name: path for name, path in wanted.items() if path is not None}
    check_outputs(paths.values(), inputs)
    for path in paths.values():
        check_suffix(path, "measurements", [".csv"])
    if "crossings" in paths and not measured.lines:
        raise InputError("there are no lines to cross: give --config a file with a [lines.NAME] table")
    for name, path in paths.items():
        write_csv(_rounded(getattr(measured, name)), path)
    if "tracks" not in paths:
        dump_csv(_rounded(measured.tracks), sys.stdout.buffer)


def _rounded(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(cs.float().round_sig_figs(9))
