"""One self-contained HTML page about a set of tracks."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trackline import __version__
from trackline.analysis.measure import Measurements, measure
from trackline.analysis.report.charts import Charts, path_data
from trackline.checks import checked
from trackline.io.kinds import paths_among
from trackline.io.output import PathLike
from trackline.io.page import check_page, clock, write_page
from trackline.tables import Source

if TYPE_CHECKING:
    from trackline.analysis.report.pictures import View
    from trackline.io.video import Video

_LISTED_TRACKS = 60
_LISTED_MOMENTS = 12
_HIGHLIGHT_POINTS = 40_000


@checked
def report(tracks: Any, out: PathLike, *, video: PathLike | None = None, **options: Any) -> None:
    """Write a page of trajectories, a heat map, speeds, a timeline per id and the doubtful moments.

    It needs no network and runs no script. `video` supplies the pictures behind the tracks, and their times if
    they have none. The `options` are those of `measure`: `scale`, `unit`, `fps`, `zones`, `lines` and `rest_speed`.
    """
    check_page(out, inputs := paths_among(tracks, video))
    from trackline.io.video import Video

    source = None if video is None else Video(video)
    measured = measure(tracks, video=source, **options)
    page = {"title": Path(inputs[-1]).name if inputs else "Tracks", "version": __version__}
    if len(measured.paths.table):
        page |= _contents(measured, source)
    write_page(out, Path(__file__).with_name("page.html"), page, number=_number)


def _contents(measured: Measurements, video: "Video | None") -> dict[str, Any]:
    import trackline.analysis.report.pictures as pictures
    from trackline.io.pictures import data_url

    paths, table, charts = measured.paths, measured.paths.table, Charts(measured)
    view = pictures.View.of_everything(paths, table.footage.size)
    backdrop = view.backdrop(next(video.pick([int(table.frame.min())])).bgr() if video else None)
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
        "heat_map": data_url(pictures.heat_map(paths, view, backdrop)),
        "charts": charts,
        "track_count": len(paths.first),
        "tracks": _track_rows(measured, charts, view),
        "zones": _zone_rows(measured),
        "lines": _line_rows(measured),
        "moments": moments,
        "moment_count": len(measured.doubts),
    }


def _figures(measured: Measurements) -> list[tuple[str, str, str]]:
    paths, table = measured.paths, measured.paths.table
    seconds, distance = float(np.ptp(table.time)) + paths.interval, paths.distance.sum() / measured.scale
    moving = paths.seen_seconds.sum() / measured.tick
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
        ("Mean speed", _number(distance / moving if moving else None), measured.speed_unit.replace("_per_", "/")),
        ("Positions detected", f"{np.floor(1000 * seen) / 10:g}", "%"),
    ]


def _track_rows(measured: Measurements, charts: Charts, view: "View") -> list[dict[str, Any]]:
    from trackline.analysis.render.layer import hex_colour

    paths, rows = measured.paths, []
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
                "path": path_data(*view.place(paths.position[drawn.astype(np.int64)]).T),
                "distance": summary[f"distance_{measured.unit}"],
                "mean_speed": summary[f"mean_speed_{measured.speed_unit}"],
                "rest": 100 * summary[f"rest_{measured.time_unit}"] / summary[f"duration_{measured.time_unit}"],
                **charts.timeline(track),
            }
        )
    return rows


def _zone_rows(measured: Measurements) -> list[tuple[str, float, float, int]]:
    """Name, time, share of all tracks' time, and visitors."""
    whole = measured.paths.row_seconds.sum() / measured.tick
    times = {
        zone.name: measured.tracks[f"time_in_{zone.name}_{measured.time_unit}"].to_numpy() for zone in measured.zones
    }
    return [(name, time.sum(), 100 * time.sum() / whole, int((time > 0).sum())) for name, time in times.items()]


def _line_rows(measured: Measurements) -> list[tuple[str, str, float]]:
    return [
        (line.name, direction, float(measured.tracks[f"crossings_{line.name}_{direction}"].sum()))
        for line in measured.lines
        for direction in line.directions
    ]


def _moments(measured: Measurements) -> list[dict[str, Any]]:
    """The most doubtful moments in time order, without those that repeat one already chosen."""
    chosen: list[dict[str, Any]] = []
    for moment in measured.doubts.head(50 * _LISTED_MOMENTS).iter_rows(named=True):
        if len(chosen) < _LISTED_MOMENTS and not any(_same_event(moment, other) for other in chosen):
            when = f"{clock(moment['time_s'], 1)} · " if measured.timed else ""
            chosen.append(moment | {"when": f"{when}frame {moment['frame']:,}"})
    return sorted(chosen, key=lambda moment: moment["frame"])


def _same_event(one: dict[str, Any], other: dict[str, Any]) -> bool:
    shared = {one["id"], one["other_id"]} & {other["id"], other["other_id"]} - {None}
    return bool(shared) and one["first_frame"] <= other["last_frame"] and other["first_frame"] <= one["last_frame"]


def _number(value: float | None) -> str:
    """Three significant figures, and never fewer than the whole part."""
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
