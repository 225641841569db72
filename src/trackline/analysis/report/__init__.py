"""One self-contained HTML page about a set of tracks."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trackline import __version__
from trackline.analysis.measure import measure
from trackline.analysis.measure.switch_candidates import distinct
from trackline.analysis.measure.tables import Measurements
from trackline.analysis.report.charts import Charts, path_data
from trackline.checks import checked
from trackline.errors import InputError
from trackline.ground import KM_PER_H
from trackline.io.kinds import paths_among
from trackline.io.output import PathLike
from trackline.io.page import check_page, clock, write_page
from trackline.tables import Source

if TYPE_CHECKING:
    from trackline.analysis.report.pictures import View
    from trackline.io.video import Video

_LISTED_TRACKS = 60
_LISTED_MOMENTS = 12
_LISTED_CLASSES = 6
_HIGHLIGHT_POINTS = 40_000


@checked
def report(tracks: Any, out: PathLike, *, video: PathLike | None = None, **options: Any) -> None:
    """Write a page of trajectories, a heat map, speeds, counts, a timeline per id and the doubtful moments.

    Parameters
    ----------
    tracks
        `Tracks`, or anything that `read_tracks` takes.
    out
        The ``.html`` file. It needs no network and runs no script.
    video
        The tracked video. It gives the pictures behind the tracks, and their times if they have none.
    **options
        Those of `measure`: `scale`, `ground`, `fps`, `zones`, `lines` and so on.
    """
    check_page(out, inputs := paths_among(tracks, video))
    from trackline.io.video import Video

    source = None if video is None else Video(video)
    measured = measure(tracks, video=source, **options)
    if not isinstance(measured, Measurements):
        raise InputError("a report is about one recording: give one track file")
    page = {"title": Path(inputs[-1]).name if inputs else "Tracks", "version": __version__}
    if len(measured.paths.table):
        page |= _contents(measured, source)
    write_page(out, Path(__file__).with_name("page.html"), page, number=_number)


def _contents(measured: Measurements, video: "Video | None") -> dict[str, Any]:
    import trackline.analysis.report.pictures as pictures
    from trackline.io.video.stills import data_url

    paths, table, charts = measured.paths, measured.paths.table, Charts(measured)
    view = pictures.View.of_everything(paths, table.footage.size)
    first_picture = next(video.pick([int(table.frame.min())])).bgr() if video else None
    backdrop = view.backdrop(first_picture)
    moments = _moments(measured)
    for moment, strip in zip(moments, pictures.thumbnails(paths, moments, video)):
        moment["strip"] = strip
    return {
        "first_frame": int(table.frame.min()),
        "last_frame": int(table.frame.max()),
        "measured": measured,
        "speed_unit": measured.speed_unit.replace("_per_", "/"),
        "figures": _figures(measured),
        "view": view,
        "trajectories": data_url(pictures.trajectories(measured, view, backdrop)),
        "heat_map": data_url(pictures.heat_map(measured, view, backdrop)),
        "charts": charts,
        "track_count": len(paths.first),
        "tracks": _track_rows(measured, charts, view),
        "zones": _zone_rows(measured),
        "lines": _line_rows(measured, charts),
        "from_above": pictures.from_above(measured, first_picture),
        "moments": moments,
        "moment_count": len(measured.doubts),
    }


def _figures(measured: Measurements) -> list[tuple[str, str, str]]:
    paths, table = measured.motion, measured.paths.table
    seconds, distance = float(np.ptp(table.time)) + paths.interval, paths.distance.sum() / measured.scale
    moving = paths.seen_seconds.sum() / measured.tick
    factor, speed_unit = (KM_PER_H, "km_per_h") if measured.speed_unit == "m_per_s" else (1, measured.speed_unit)
    seen = (table.source == Source.DETECTED).sum() / (len(table) + paths.skipped.sum() / paths.stride)
    length = (
        (clock(seconds, 1 if seconds < 60 else 0), "")
        if measured.timed
        else (_number(seconds / measured.tick), "frames")
    )
    return [
        ("Tracks", f"{len(paths.first):,}", ""),
        ("Duration", *length),
        ("Distance, all tracks", _number(distance), measured.unit),
        ("Mean speed", _number(factor * distance / moving if moving else None), speed_unit.replace("_per_", "/")),
        ("Positions detected", f"{np.floor(1000 * seen) / 10:g}", "%"),
    ]


def _track_rows(measured: Measurements, charts: Charts, view: "View") -> list[dict[str, Any]]:
    from trackline.analysis.render.layer import hex_colour
    from trackline.analysis.report.pictures import picture_points

    paths, rows = measured.paths, []
    points = picture_points(measured)
    longest = np.sort(np.argsort(paths.first - paths.last, kind="stable")[:_LISTED_TRACKS]).tolist()
    for track in longest:
        summary = measured.tracks.row(track, named=True)
        first, last = paths.first[track], paths.last[track]
        drawn = np.linspace(first, last, min(last - first + 1, _HIGHLIGHT_POINTS // len(longest))).round()
        rows.append(
            {
                "id": summary["id"],
                "label": " · ".join(str(summary[name]) for name in ("class", "arena") if summary.get(name)),
                "colour": hex_colour(summary["id"]),
                "path": path_data(*view.place(points[drawn.astype(np.int64)]).T),
                "distance": summary[f"distance_{measured.unit}"],
                "mean_speed": summary[f"mean_speed_{measured.speed_unit}"],
                "rest": 100 * summary[f"rest_{measured.time_unit}"] / summary[f"duration_{measured.time_unit}"],
                **charts.timeline(track),
            }
        )
    return rows


def _zone_rows(measured: Measurements) -> list[tuple[str, float, float, int, int]]:
    """Name, time, share of all tracks' time, visitors and visits."""
    whole = measured.paths.row_seconds.sum() / measured.tick
    rows = []
    for zone in measured.rules.zones:
        time = measured.tracks[f"time_in_{zone.name}_{measured.time_unit}"].to_numpy()
        visits = int(measured.tracks[f"visits_{zone.name}"].sum())
        rows.append((zone.name, time.sum(), 100 * time.sum() / whole, int((time > 0).sum()), visits))
    return rows


def _line_rows(measured: Measurements, charts: Charts) -> dict[str, Any]:
    """Per line and direction, the crossings of the commonest classes and of all, and a chart of them over time."""
    if not measured.rules.lines:
        return {}
    found, classes = measured.crossings, []
    if "class" in found.columns:
        tally = found["class"].drop_nulls().value_counts().sort("count", "class", descending=[True, False])
        classes = tally["class"].to_list()[:_LISTED_CLASSES]
    ways = {
        (line.name, way): found.filter(line=line.name, direction=way)
        for line in measured.rules.lines
        for way in line.directions
    }
    bars, step = charts.counts_over_time(
        [part["time_s" if measured.timed else "frame"].to_numpy() for part in ways.values()]
    )
    rows = [
        {"line": line, "direction": way, "all": len(part), "bars": drawn}
        | {"classes": [int((part["class"] == name).sum()) for name in classes]}
        for ((line, way), part), drawn in zip(ways.items(), bars)
    ]
    return {"classes": classes, "rows": rows, "step": step}


def _moments(measured: Measurements) -> list[dict[str, Any]]:
    """The most doubtful moments, in time order unless the tracker has said how sure it is of each id."""
    moments = distinct(measured.doubts, _LISTED_MOMENTS)
    for moment in moments:
        moment["when"] = (f"{clock(moment['time_s'], 1)} · " if measured.timed else "") + f"frame {moment['frame']:,}"
    return moments if "id_confidence" in measured.paths.table.extra else sorted(moments, key=lambda each: each["frame"])


def _number(value: float | None) -> str:
    """Three significant figures, and never fewer than the whole part."""
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
