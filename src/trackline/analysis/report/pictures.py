"""The report's pictures: trajectories, the view from above, the heat map, and thumbnails of doubtful moments."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from trackline.analysis.measure.paths import Paths
from trackline.analysis.measure.tables import Measurements
from trackline.analysis.render.layer import Layer, bgr_colour, fixed, ink
from trackline.analysis.render.overlay import draw_names, draw_outlines
from trackline.analysis.report.charts import ticks
from trackline.indexing import rows_equal_to
from trackline.io.video import Video
from trackline.io.video.stills import data_url
from trackline.regions import Line, Region, anchor_points
from trackline.types import Floats, Image, Size

_MAP_SIDE = 1200
_THUMBNAIL_SIDE = 240
_HEAT_CELL = 6
_PAPER = (246, 243, 240)


@dataclass(frozen=True)
class View:
    """A window on the tracks' plane: its top left corner, its magnification and its size in pixels."""

    corner: Floats
    zoom: float
    size: Size

    @classmethod
    def of_everything(cls, paths: Paths, size: Size | None) -> "View":
        """The whole picture, or all the tracks if its size is unknown."""
        corner, extent = np.zeros(2), np.array(size or (1, 1), np.float64)
        if size is None:
            low, high = paths.table.box[:, :2].min(axis=0), paths.table.box[:, 2:].max(axis=0)
            extent = 1.08 * np.maximum(high - low, (high - low).max() / 2 or 1)
            corner = (low + high - extent) / 2
        zoom = _MAP_SIDE / float(extent.max())
        return cls(corner, zoom, (max(1, round(extent[0] * zoom)), max(1, round(extent[1] * zoom))))

    def place(self, points: Floats) -> Floats:
        """Points in this view's pixels."""
        return (points - self.corner) * self.zoom

    def backdrop(self, image: Image | None) -> Image:
        """This view of a video frame, or blank paper."""
        if image is None:
            return np.full((self.size[1], self.size[0], 3), _PAPER, np.uint8)
        shrink = min(1.0, max(self.zoom, 1 / min(image.shape[:2])))  # warping alone would alias
        small = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA) if shrink < 0.7 else image
        rest = self.zoom * image.shape[1] / small.shape[1]
        move = np.column_stack([np.eye(2) * rest, (rest - 1) / 2 - self.corner * self.zoom])
        return np.asarray(cv2.warpAffine(small, move, self.size, borderValue=_PAPER), np.uint8)


def picture_points(measured: Measurements) -> Floats:
    """(N, 2) where each row is drawn in the picture: its centre, or its feet if there is a ground plane."""
    ground = measured.rules.ground
    return anchor_points(measured.paths.table.box, ground.anchor) if ground else measured.paths.position


def trajectories(measured: Measurements, view: View, backdrop: Image) -> Image:
    """Every track's path, with a dot where it ends, over a muted backdrop."""
    return _with_paths(measured, backdrop, view.place(picture_points(measured)), view.place)


def from_above(measured: Measurements, picture: Image | None) -> dict[str, Any] | None:
    """The paths on the ground, over the picture as seen from above, with a grid; and the side of the grid's squares."""
    if (ground := measured.rules.ground) is None:
        return None
    walked = measured.motion.position[measured.motion.located]
    shown = np.vstack([np.percentile(walked, (2, 98), axis=0), ground.world])
    low, high = shown.min(axis=0), shown.max(axis=0)
    extent = 1.2 * np.maximum(high - low, (high - low).max() / 2)
    zoom, middle = _MAP_SIDE / extent.max(), (low + high) / 2
    width, height = (zoom * extent).round().astype(int).tolist()
    # The y axis points up, unless that would mirror the scene.
    zooms = zoom * np.array([1, np.sign(np.linalg.det(ground.to_picture_matrix))])

    def to_map(points: Floats) -> Floats:
        return np.asarray((points - middle) * zooms + (width / 2, height / 2))

    image = np.full((height, width, 3), _PAPER, np.uint8)
    if picture is not None:
        cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) + (
            0.5 - width / 2,
            0.5 - height / 2,
        )
        source = np.nan_to_num(ground.to_picture(cells / zooms + middle) - 0.5, nan=-9).clip(-9, 30_000)
        source = source.astype(np.float32).reshape(height, width, 2)
        cv2.remap(picture, source[..., 0], source[..., 1], cv2.INTER_LINEAR, image, cv2.BORDER_TRANSPARENT)
    layer, side = Layer((width, height)), ticks(0, extent.max() / 2)[1]
    marks = np.arange(-20, 21)[:, None] * side + middle // side * side
    for x, y in to_map(marks):
        grid = [[[x, 0], [x, height]], [[0, y], [width, y]]]
        layer.lines(list(fixed(np.array(grid))), ink((60, 60, 60), 0.35), 1)
    layer.blend_into(image)
    image = _with_paths(measured, image, to_map(measured.motion.position), lambda at: to_map(ground.to_world(at)))
    return {"picture": data_url(image), "side": side, "shape": width / height}


def _with_paths(measured: Measurements, backdrop: Image, points: Floats, to_map: Callable[[Floats], Floats]) -> Image:
    """A muted backdrop with the tracks through `points`, and the places as `to_map` maps them from the picture."""
    paths, layer = measured.paths, Layer((backdrop.shape[1], backdrop.shape[0]))
    image = np.asarray(cv2.addWeighted(backdrop, 0.6, backdrop, 0, 0.4 * backdrop[::8, ::8].mean()), np.uint8)
    # Rows that stay within one small cell add nothing to the line.
    steps = np.diff((points / 2).round(), axis=0, prepend=np.nan)
    moved = steps.any(axis=1) | ~paths.follows
    moved[paths.last] = True
    moved &= np.isfinite(points[:, 0])
    width = 2 if 2 * np.nansum(np.hypot(*steps[paths.follows].T)) < 40 * _MAP_SIDE else 1
    for first, last in zip(paths.first.tolist(), paths.last.tolist()):
        if len(path := fixed(points[first : last + 1][moved[first : last + 1]])):
            colour = ink(bgr_colour(int(paths.table.id[first])))
            layer.lines([path], colour, width)
            layer.lines([path[[-1, -1]]], colour, 5 * width)
    places: tuple[Region | Line, ...] = (*measured.rules.zones, *measured.rules.lines)
    draw_outlines(layer, places, 1.6, to_map)
    draw_names(layer, places, 1.6, to_map)
    layer.blend_into(image)
    return image


def heat_map(measured: Measurements, view: View, backdrop: Image) -> Image:
    """Where the time was spent, on a square-root scale."""
    paths = measured.paths
    columns, rows = (-(-side // _HEAT_CELL) for side in view.size)
    cell = np.floor(view.place(picture_points(measured)) * (columns, rows) / view.size)
    inside = ((cell >= 0) & (cell < (columns, rows))).all(axis=1)
    seconds = np.bincount((cell[inside] @ (1, columns)).astype(np.int64), paths.row_seconds[inside], rows * columns)
    heat = cv2.GaussianBlur(seconds.astype(np.float64).reshape(rows, columns), (0, 0), 2.2)
    level = cv2.resize(np.sqrt(heat / (heat.max() or 1)).astype(np.float32), view.size)
    colour = cv2.applyColorMap((level * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)
    dimmed = cv2.cvtColor(cv2.cvtColor(backdrop, cv2.COLOR_BGR2GRAY) // 4, cv2.COLOR_GRAY2BGR)
    opacity = np.minimum(4 * level, 0.92)
    return np.asarray(cv2.blendLinear(colour, dimmed, opacity, 1 - opacity), np.uint8)


def thumbnails(paths: Paths, moments: list[dict[str, Any]], video: Video | None) -> list[list[dict[str, Any]]]:
    """For each moment, its tracks before, at and after it: the frame number and a picture."""
    lead = max(1, round(0.3 / paths.interval)) * paths.stride
    low, high = int(paths.table.frame.min()), int(paths.table.frame.max())
    strips, wanted = [], defaultdict(list)
    for moment in moments:
        before, after = max(low, moment["first_frame"] - lead), min(high, moment["last_frame"] + lead)
        middle = (moment["first_frame"] + moment["last_frame"]) // 2 if moment["kind"] == "unseen" else moment["frame"]
        strips.append([{"frame": number} for number in (before, middle, after)])
        for panel in strips[-1]:
            wanted[panel["frame"]].append((panel, moment))
    frames = ((f.number, f.bgr(f.size)) for f in video.pick(wanted)) if video else ((n, None) for n in wanted)
    for number, image in frames:
        for panel, moment in wanted[number]:
            ids = [id for id in (moment["id"], moment["other_id"]) if id is not None]
            panel["picture"] = data_url(_thumbnail(paths, ids, number, 3 * lead, image))
    return strips


def _thumbnail(paths: Paths, ids: list[int], number: int, trail: int, image: Image | None) -> Image:
    table = paths.table
    tracks = [rows_equal_to(table.id, id) for id in ids]
    centres = np.array(
        [[np.interp(number, table.frame[rows], axis) for axis in paths.position[rows].T] for rows in tracks]
    )
    body = max(paths.body[rows.start] for rows in tracks)
    side = max(2.6 * body, float(np.ptp(centres, axis=0).max()) + 2 * body, 0 if image is None else 48)
    view = View(centres.mean(axis=0) - side / 2, _THUMBNAIL_SIDE / side, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    layer, picture = Layer(view.size), view.backdrop(image)
    for id, rows in zip(ids, tracks):
        start, stop = rows.start + np.searchsorted(table.frame[rows], (number - trail, number + 1))
        if start == stop:
            continue
        layer.lines([fixed(view.place(paths.position[start:stop]))], ink(bgr_colour(id), 0.7), 2)
        if table.frame[stop - 1] > number - paths.stride:
            colour = ink(bgr_colour(id), 0.55 if table.source[stop - 1] else 1)
            (x1, y1), (x2, y2) = view.place(table.box[stop - 1].reshape(2, 2)) + [[-3], [3]]
            layer.lines([fixed(np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]]))], colour, 2, closed=True)
            layer.tag(str(id), x1 - 1, y1 if id == ids[0] else y2 + 26, 26, colour)
    layer.blend_into(picture)
    return picture
