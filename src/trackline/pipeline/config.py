"""The settings file: `Options` as TOML."""

import logging
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from trackline import __version__
from trackline.checks import check
from trackline.errors import InputError
from trackline.io.kinds import names_file, split_model_name
from trackline.io.output import PathLike, atomic
from trackline.pipeline.options import PLACES, Options

FORMAT = 2
MAX_BYTES = 4 * 2**20

_FORMAT_1_DEFAULTS = {
    "min_score": 0.14,
    "start_score": 0.25,
    "confirm_frames": 1,
    "retention": 2.0,
    "motion": "own",
    "follow_shift": True,
    "separate_classes": False,
    "min_belief": 0.55,
    "weights": "default",
}

_log = logging.getLogger(__name__)


def gather_options(config: PathLike | Options | None, given: Mapping[str, Any]) -> Options:
    """The options in a settings file, if there is one, with the `given` ones on top."""
    if not isinstance(config, Options):
        config = Options() if config is None else read_config(check("config", config, PathLike))
    return config.changed(given)


def read_config(path: PathLike) -> Options:
    """Read a settings file. Files that it names are looked for beside it."""
    from trackline.io.tables.text import read_text

    file = Path(path)
    if file.is_file() and file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over the limit of {MAX_BYTES >> 20} MB: give a TOML file of settings")
    text = read_text(file).replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page
    try:
        table = _tidy(tomllib.loads(text), file.parent)
        if not table:
            _log.warning("%s holds no settings, so the defaults apply.", file)
        format = table.pop("format_version", FORMAT)
        _check_versions(format, table.pop("trackline_version", __version__), file)
        if not isinstance(table.get("camera_motion", ""), str):
            raise InputError(f"camera_motion must be text, not {table['camera_motion']!r}")
        options = Options().changed(table)
        return _from_format_1(options) if format == 1 else options
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{file} is not TOML: {error}. Write one name = value a line, with text in "quotes" and a point in decimals'
        ) from error
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def write_config(path: PathLike, options: Options) -> None:
    """Write trackline's version, the options that are given, and every setting of the tracker if one is named."""
    import tomli_w

    names = options.given(*(option.name for option in fields(options) if option.name != "settings"))
    table: dict[str, Any] = {name: getattr(options, name) for name in names}
    if options.has_camera_table():  # it belongs to one input
        del table["camera_motion"]
    for name, value in table.items():
        if callable(value):
            raise InputError(f"{name} is a function, which a settings file cannot hold")
        if name in PLACES:
            table[name] = {place.name: place.to_table() for place in value}
    if options.ground is not None:
        table["ground"] = options.ground.to_table()
    folder = Path(path).absolute().parent
    table = {"format_version": FORMAT, "trackline_version": __version__} | _portable(table, folder)
    if options.tracker is not None or options.settings:
        settings = {name: value for name, value in asdict(options.preset()).items() if value is not None}
        overridden = "retention" if "retention_frames" in settings else "retention_frames"
        for name in ("box_format", "max_speed", "reentry", overridden):
            settings.pop(name, None)
        table["settings"] = _portable(settings, folder)
    with atomic(path) as temporary, temporary.open("wb") as file:
        tomli_w.dump(table, file)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Settings from ``KEY=VALUE`` texts. A value is read as TOML, or else taken as text."""
    settings = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise InputError(f"--set is {assignment!r}: write KEY=VALUE, as in --set retention=2")
        try:
            settings[_key(name)] = tomllib.loads(f"value = {text.lower() if text.isalpha() else text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[_key(name)] = text
    return settings


class _Format1Options(Options):
    """Options from a format 1 file, where a tracker setting counts as chosen only if it is not the default."""

    def chosen_settings(self) -> list[str]:
        return [name for name, value in self.settings.items() if _FORMAT_1_DEFAULTS.get(name) != value]


def _from_format_1(options: Options) -> Options:
    """The options of a format 1 file, in which the preset auto with default settings meant no choice of tracker."""
    unnamed = replace(_Format1Options(**vars(options)), tracker=None) if options.preset_name == "auto" else None
    return options.with_tracker_named() if unnamed is None or unnamed.chosen_settings() else unnamed


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _tidy(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    tidied: dict[str, Any] = {}
    for name, value in table.items():
        if _key(name) in tidied:
            raise InputError(f"{_key(name)} is given twice: remove one")
        if _key(name) == "settings" and isinstance(value, dict):
            value = _tidy(value, folder)
        elif names_file(value, folder):
            layout, file = split_model_name(value)
            value = layout + str(folder / file)
        tidied[_key(name)] = value
    return tidied


def _portable(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The table with its files named so that `_tidy` finds them from `folder`."""
    portable = dict(table)
    for name, value in table.items():
        if isinstance(value, os.PathLike) or names_file(value):
            layout, named = split_model_name(value)
            file = Path(named).absolute()
            portable[name] = layout + (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()
    return portable


def _check_versions(format: Any, version: Any, file: Path) -> None:
    if type(format) is not int or format < 1:
        raise InputError(f"format_version must be {FORMAT}, not {format!r}")
    if format > FORMAT:
        raise InputError(f"it has format {format}, from a newer trackline: upgrade to read it")
    if version != __version__:
        _log.warning("%s was written by trackline %s, and this is %s: results may differ.", file, version, __version__)
