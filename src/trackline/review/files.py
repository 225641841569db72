"""The files of a review: its inputs, its settings, and the names of what it writes."""

import hashlib
import re
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

from trackline.errors import InputError
from trackline.ground import read_ground
from trackline.io.guard import protecting, sampled_digest
from trackline.io.kinds import STILL_SUFFIXES
from trackline.io.output import check_output
from trackline.io.video import Video
from trackline.pipeline.config import read_config, write_config
from trackline.pipeline.options import PLACES, Options

_EDITABLE = (
    *("detector", "classes", "count", "offline", "polarity", "threshold", "body_size"),
    *("fps", "scale", "unit", "ground", "arenas", "zones", "lines"),
)
"""The options that the page shows. The others stay as the settings file has them."""


class Files:
    """Where everything is. `given` has the table under review, if there is one, under "tracks" or "masks"."""

    def __init__(self, video: Video, table: Path | None, *, masks: bool, config: Path | None, folder: Path | None):
        self._video, path = video, video.path.absolute()
        if table is not None and not table.is_file():
            raise InputError(f"{table} is no file: give the tracks or the masks of {path.name}, or leave it out")
        self.folder = folder or path.with_name(f"{path.stem}-review")
        self.config, self.work = config or self.folder / "settings.toml", self.folder / "work"
        self.given = {} if table is None else {"masks" if masks or _looks_like_masks(table) else "tracks": table}
        # Corrections suit only the files that they were made on, so each pair of files has its own journal.
        inputs = [*(video.pictures[:1] or [path]), *self.given.values()]
        key = hashlib.sha256(repr([*self.given, *map(sampled_digest, inputs)]).encode()).hexdigest()[:12]
        self.journal = self.work / f"{(table or path).stem[:60]}-{key}.json"
        try:
            check_output(self.journal)
        except InputError as error:
            raise InputError(f"{error} with --out") from error
        self.found = read_config(self.config) if self.config.exists() else Options()

    def have_changed(self) -> bool:
        """Whether files of these names were reviewed before, but only with other contents."""
        journals = self.work.glob("*.json")
        return not self.journal.exists() and any(each.stem[:-12] == self.journal.stem[:-12] for each in journals)

    def options(self, table: dict[str, Any]) -> tuple[Options, str]:
        """The options for the page's settings, and a word on the ground, which is left out until it is right."""
        given = {name: table[name] for name in _EDITABLE if table.get(name) is not None}
        try:
            ground = read_ground(given.pop("ground", None))
            note = ground.describe() if ground else ""
        except InputError as error:
            ground, note = None, f"Not in use: {error}."
        if ground:
            given |= {"ground": ground, "scale": None, "unit": None}
        return replace(self.found, **{name: getattr(Options(), name) for name in _EDITABLE} | given), note

    def save_settings(self, table: dict[str, Any]) -> None:
        """Write the settings file."""
        with protecting("review", [self._video.path]):
            write_config(self.config, self.options(table)[0])

    def new_result(self, job: str) -> Path:
        """An unused name for the result of a job."""
        return self.work / f"{job}-{secrets.token_hex(4)}.{'parquet' if job == 'track' else 'csv'}"

    def track_exports(self, options: Options) -> dict[str, Path]:
        """The paths of the `corrected` tracks, the `report`, and each table of measurements."""
        endings = {"corrected": "tracks.csv", "report": "report.html"}
        endings |= {"tracks": "per-track.csv", "bins": "per-minute.csv"}
        tables = ["visits"] * bool(options.zones) + ["crossings"] * bool(options.lines)
        tables += ["counts"] * bool(tables)
        return {name: self._output(ending) for name, ending in (endings | {n: f"{n}.csv" for n in tables}).items()}

    def mask_exports(self) -> dict[str, Path]:
        """The paths of the painted `video` and its `masks`."""
        suffix = self._video.path.suffix
        if suffix.lower() not in (*STILL_SUFFIXES, ".mov", ".mkv"):
            suffix = ".jpg" if self._video.is_still else ".mp4"
        return {"video": self._output(f"anonymised{suffix}"), "masks": self._output("masks.csv")}

    def _output(self, ending: str) -> Path:
        """A name in the folder that is not the table under review."""
        path = self.folder / f"{self._video.path.absolute().stem}-{ending}"
        taken = path.exists() and any(path.samefile(given) for given in self.given.values())
        return path.with_stem(f"{path.stem}-corrected") if taken else path


def editable(options: Options) -> dict[str, Any]:
    """The options that the page shows, as plain values."""
    table = {name: getattr(options, name) for name in options.given(*_EDITABLE)}
    places = {name: {place.name: place.to_table() for place in table[name]} for name in PLACES if name in table}
    return table | places | ({"ground": table["ground"].to_table()} if "ground" in table else {})


def _looks_like_masks(table: Path) -> bool:
    """Whether a table holds masks: it has a `footage` column, or rectangles with no id or score in its first lines."""
    with table.open("rb") as file:
        words = set(re.findall(rb"[a-z_]+", file.read(500).replace(b"\0", b"").lower()))
    has_more = any(part in word for word in words for part in (b"id", b"track", b"score", b"conf"))
    return b"footage" in words or ({b"frame", b"w", b"h"} <= words and not has_more)
