"""The commands that work on finished tracks: `measure`, `report`, `render`, `edit` and `review`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trackline.checks import Help
from trackline.cli.options import TracksFile, with_options
from trackline.io.output import check_output
from trackline.pipeline.config import gather_options


@dataclass
class Measuring:
    """The options that `measure` and `report` share."""

    config: Annotated[
        Path | None, Help("FILE", "A settings file, for its zones, lines, ground, scale, unit and fps.")
    ] = None
    scale: Annotated[float | None, Help("NUMBER", "Pixels per --unit. Without it, lengths are in pixels.")] = None
    unit: Annotated[str | None, Help("NAME", "The unit of --scale. Default: mm.")] = None
    fps: Annotated[float | None, Help("NUMBER", "Frames captured a second. It overrides all other times.")] = None
    smooth: Annotated[
        bool | None, Help("", "Smooth away jitter. Default: only with a ground plane.", "--smooth/--no-smooth")
    ] = None
    rest_speed: Annotated[
        float | None, Help("SPEED", "Slower is at rest, in the result's units. Default: 0.15 body lengths a second.")
    ] = None
    patience: Annotated[
        float | None, Help("SECONDS", "How long an unseen track still counts as in its zone. Default: 20.")
    ] = None


def with_settings_file(options: dict[str, Any], *more: str) -> dict[str, Any]:
    """The given options, with the units and places (and `more`) of the settings file that `config` names."""
    shared = {name: options.pop(name, None) for name in ("scale", "unit", "fps")}
    chosen = gather_options(options.pop("config", None), shared)
    names = *shared, "zones", "lines", "ground", *more
    return options | {name: getattr(chosen, name) for name in chosen.given(*names)}


def _table(row: str) -> Any:
    return Option(metavar="FILE", help=f"CSV of a row per {row}.", show_default=False)


@with_options(Measuring)
def measure_command(
    tracks: Annotated[list[Path], Argument(metavar="TRACKS...", help="Track files, or folders of them.")],
    out: Annotated[Path | None, Option("--out", "-o", help="CSV of a row per track. Default: stdout.")] = None,
    frames: Annotated[Path | None, _table("track and frame")] = None,
    bins: Annotated[Path | None, _table("track and time bin")] = None,
    counts: Annotated[Path | None, _table("time bin, line or zone, direction and class")] = None,
    crossings: Annotated[Path | None, _table("crossing of a line")] = None,
    visits: Annotated[Path | None, _table("visit to a zone")] = None,
    occupancy: Annotated[Path | None, _table("frame, zone and class")] = None,
    events: Annotated[Path | None, _table("start, end, entry, exit or crossing")] = None,
    rests: Annotated[Path | None, _table("bout of rest")] = None,
    neighbours: Annotated[Path | None, _table("track and frame, with its nearest neighbour")] = None,
    contacts: Annotated[Path | None, _table("contact between two tracks")] = None,
    group: Annotated[Path | None, _table("frame, with the group's spacing and polarisation")] = None,
    gaps: Annotated[Path | None, _table("stretch in which a track was not seen")] = None,
    doubts: Annotated[Path | None, _table("moment at which an id may have gone wrong")] = None,
    bin_size: Annotated[float | None, Option(metavar="SECONDS", help="The length of a time bin. Default: 60.")] = None,
    contact_distance: Annotated[
        float | None,
        Option(metavar="LENGTH", help="Nearer is a contact, in the result's unit. Default: a body length."),
    ] = None,
    video: Annotated[Path | None, Option(help="The tracked video, for its times if the tracks have none.")] = None,
    **options: Any,
) -> None:
    """Measure distance, speed, rest, time in zones, line crossings and contacts."""
    given = dict(locals())
    from trackline.analysis.measure import measure, track_files_in, write_tables
    from trackline.analysis.measure.tables import TABLES

    inputs = [path for path in (*track_files_in(tracks), video, options.get("config")) if path]
    options = with_settings_file(options) | {"bin_size": bin_size, "contact_distance": contact_distance}
    measured = measure(tracks if len(tracks) > 1 else tracks[0], video=video, **options)
    write_tables(measured, {name: given[name] for name in TABLES} | {"tracks": out}, inputs)


@with_options(Measuring)
def report_command(
    tracks: TracksFile,
    out: Annotated[Path, Option("--out", "-o", help="The HTML page to write.")],
    video: Annotated[Path | None, Option(help="The tracked video, for the pictures behind the tracks.")] = None,
    **options: Any,
) -> None:
    """Make a page of trajectories, speeds, counts and doubtful moments."""
    from trackline.analysis.report import report

    report(tracks, out, video=video, **with_settings_file(options))


def render_command(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A video, or a folder of pictures.")],
    tracks: TracksFile,
    out: Annotated[Path, Option("--out", "-o", help="The video to write: .mp4, .mov or .mkv.")],
    style: Annotated[
        str,
        Option(help="boxes, circles, broadcast (rings and trails on the ground) or auto (circles for points)."),
    ] = "auto",
    trail: Annotated[float, Option(help="Seconds that a trail takes to fade; 0 for none.")] = 2.0,
    labels: Annotated[str, Option(metavar="LIST", help="What to write beside a track: any of id,class,speed.")] = "id",
    start: Annotated[int | None, Option(help="The first frame to write, from 1.")] = None,
    end: Annotated[int | None, Option(help="The last frame to write.")] = None,
    sound: Annotated[bool, Option(help="Keep the video's sound.")] = True,
    config: Annotated[Path | None, Option(help="A settings file, for its places and the unit of speeds.")] = None,
) -> None:
    """Draw tracks on their video."""
    from trackline.analysis.render import render

    options = with_settings_file({"config": config}, "arenas")
    render(video, tracks, out, style=style, trail=trail, labels=labels, start=start, end=end, sound=sound, **options)


def edit_command(
    tracks: TracksFile,
    edits: Annotated[list[str], Argument(metavar="EDIT...", help="One or more edits, applied in order.")],
    out: Annotated[Path, Option("--out", "-o", help="The corrected file; its extension picks the format.")],
    format: Annotated[str | None, Option(help="As for track, whatever the extension: mots, dlc...")] = None,
) -> None:
    """Swap, join, split or delete ids.

    \b
      swap 3 5 from 120     exchange two ids from a frame on
      join 3 7              give 7's rows to 3
      split 3 from 80       give 3's later rows a new id
      delete 9              remove a track

    Any edit may end in "from FRAME", "to FRAME" or both; both frames are included.
    """
    from trackline.analysis.edit import edit
    from trackline.io.tables.files import write_tracks

    check_output(out, [tracks])
    write_tracks(edit(tracks, *edits), out, format=format)


def review_command(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A video, a picture or a folder of pictures.")],
    table: Annotated[
        Path | None, Argument(metavar="[TRACKS or MASKS]", help="A file to correct. Without it, the page makes one.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="The settings file to read and save. Default: settings.toml in --out.")
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FOLDER", help="For the work and the exports. Default: VIDEO-review."),
    ] = None,
    masks: Annotated[bool, Option("--masks", help="The file holds masks, though its header does not show it.")] = False,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    port: Annotated[
        int, Option(metavar="N", help="The port to listen on. Default: any free one.", show_default=False)
    ] = 0,
) -> None:
    """Set up, watch and correct tracks or masks in the browser."""
    from trackline.review import review

    review(video, table, masks=masks, config=config, out=out, port=port, browser=browser)
