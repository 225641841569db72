"""Draw one frame's tracks: a mark, an id and a fading trail for each."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from trackline.analysis.render.layer import Layer, bgr_colour, fixed, ink
from trackline.boxes import centres
from trackline.errors import unknown
from trackline.indexing import runs
from trackline.io.video import Frame
from trackline.regions import Line, Region
from trackline.types import Bools, Floats, Image, Ints

STYLES = ("auto", "boxes", "circles", "broadcast")

_FADE_STEPS = 8
_TRAIL_STEP = 10
_MAX_TRAIL_POINTS = 200_000
_PLACE_COLOUR = (70, 52, 40)
_WHITE = (255, 255, 255)


def _arc(first: float, last: float, points: int) -> Floats:
    angle = np.radians(np.linspace(first, last, points))
    return np.column_stack([np.cos(angle), np.sin(angle)])


_CIRCLE = _arc(0, 360, 33)
_RING = _arc(-50, 230, 25) * (1, 0.35)  # open at the back, where the legs hide it


class Overlay:
    """Draws tracks on successive frames of one recording, remembering their trails.

    Parameters
    ----------
    style
        "boxes"; "circles"; "broadcast", a ring on the ground and a trail that stays there as the camera moves;
        or "auto", which is boxes, and circles for points.
    trail
        Seconds that a trail takes to fade; 0 for none.
    zones, lines
        Places to outline.
    """

    def __init__(
        self, style: str = "auto", *, trail: float = 2.0, zones: Sequence[Region] = (), lines: Sequence[Line] = ()
    ) -> None:
        if style not in STYLES:
            raise unknown("style", style, STYLES)
        self._style, self._trail, self._zones, self._lines = style, trail, zones, lines
        self._layer: Layer | None = None
        self._ids, self._times, self._points = np.empty(0, np.int64), np.empty(0), np.empty((0, 2))
        self._camera = None
        if style == "broadcast" and trail:
            from trackline.camera.optical_flow import CameraEstimator

            self._camera = CameraEstimator()

    def draw(
        self, picture: Frame | Image, time: float, ids: ArrayLike, boxes: ArrayLike, estimated: ArrayLike = False
    ) -> None:
        """Draw on a frame's planes or an upright BGR image, in place.

        `boxes` are (N, 4) x1, y1, x2, y2. Rows with a negative id are skipped; `estimated` rows are drawn faintly.
        """
        all_ids, all_boxes = np.asarray(ids, np.int64), np.asarray(boxes, np.float64).reshape(-1, 4)
        shown = (all_ids >= 0) & np.isfinite(all_boxes).all(axis=1)
        ids, boxes, faint = all_ids[shown], all_boxes[shown], np.broadcast_to(estimated, shown.shape)[shown]
        size = picture.size if isinstance(picture, Frame) else (picture.shape[1], picture.shape[0])
        if self._layer is None or self._layer.size != size:
            self._layer = Layer(size)
        unit = max(0.7, float(np.sqrt(size[0] * size[1])) / 700)
        anchors = centres(boxes)
        if self._style == "broadcast":
            anchors[:, 1] = boxes[:, 3]
        if self._camera is not None:
            motion = self._camera(picture.grey() if isinstance(picture, Frame) else picture, boxes)
            self._points = self._points @ motion[:, :2].T + motion[:, 2]
        draw_places(self._layer, self._zones, self._lines, unit)
        if self._trail:
            self._remember(time, ids, anchors)
            self._draw_trails(self._layer, time, unit)
        self._draw_marks(self._layer, ids, boxes, anchors, faint, unit)
        self._layer.blend_into(picture)

    def _remember(self, time: float, ids: Ints, anchors: Floats) -> None:
        first = max(int(np.searchsorted(self._times, time - self._trail, "right")), len(self._ids) - _MAX_TRAIL_POINTS)
        self._ids = np.concatenate([self._ids[first:], ids])
        self._times = np.concatenate([self._times[first:], np.full(len(ids), time)])
        self._points = np.concatenate([self._points[first:], anchors])

    def _draw_trails(self, layer: Layer, time: float, unit: float) -> None:
        if not len(self._ids):
            return
        order = np.argsort(self._ids, kind="stable")
        ids, points = self._ids[order], self._points[order]
        same = ids[1:] == ids[:-1]
        if self._style == "broadcast":  # a box's foot jumps with every stride
            inner = np.flatnonzero(same[1:] & same[:-1]) + 1
            for _ in range(6):
                points[inner] = (points[inner - 1] + points[inner] + points[inner + 1]) / 3
        age = ((time - self._times[order]) / self._trail * _FADE_STEPS).astype(np.int64).clip(0, _FADE_STEPS - 1)
        first, last = runs(np.ones(len(ids), np.bool_), np.append(False, same & (age[1:] == age[:-1])))
        # A thick line costs by the corner, so points a few pixels apart are merged.
        kept = np.asarray(np.diff(points // (_TRAIL_STEP * unit), axis=0, prepend=np.nan).any(axis=1))
        goes_on = np.append(same, False)[last]
        kept[first] = kept[last[~goes_on]] = True
        path, place = fixed(points[kept]), np.cumsum(kept)
        stops = place[last] + goes_on
        pieces = defaultdict(list)
        for start, stop, id, step in zip(*(a.tolist() for a in (place[first] - 1, stops, ids[first], age[first]))):
            pieces[step, bgr_colour(id)].append(path[start:stop])
        width = max(2, round(2 * unit))
        for (step, colour), paths in sorted(pieces.items(), reverse=True):
            layer.lines(paths, ink(colour, 0.9 * (1 - step / _FADE_STEPS)), width)

    def _draw_marks(self, layer: Layer, ids: Ints, boxes: Floats, anchors: Floats, faint: Bools, unit: float) -> None:
        extent, width, height = boxes[:, 2:] - boxes[:, :2], max(1, round(1.6 * unit)), max(12.0, 15 * unit)
        boxed = self._style == "boxes" or (self._style == "auto" and extent.any())
        if boxed:
            outlines, tags = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3, 0, 1]].reshape(-1, 5, 2), boxes[:, :2] - (width / 2, 0)
        elif self._style == "broadcast":
            radius = np.maximum(0.3 * extent[:, 1] + 0.1 * extent[:, 0], 9 * unit)
            outlines, width = anchors[:, None] + radius[:, None, None] * _RING, max(2, width)
            tags = anchors + np.outer(0.35 * radius + height + unit, (0, 1))
        else:
            radius = np.maximum(0.45 * np.hypot(*extent.T) + 4 * unit, 7 * unit)
            outlines, tags = anchors[:, None] + radius[:, None, None] * _CIRCLE, anchors - np.outer(radius, (0, 1))
            for outline in fixed(outlines):  # keep the animal clear of trails
                layer.fill(outline, ink(_WHITE, 0))
        inks = [ink(bgr_colour(id), 0.45 if weak else 1) for id, weak in zip(ids.tolist(), faint.tolist())]
        for outline, colour in zip(fixed(outlines), inks):
            layer.lines([outline], colour, width)
        in_view = (boxes[:, 2:] >= 0).all(axis=1) & (boxes[:, :2] <= layer.size).all(axis=1)
        for row in np.flatnonzero(in_view).tolist():
            layer.tag(str(ids[row]), tags[row, 0], tags[row, 1], height, inks[row], centred=not boxed)


def draw_places(
    layer: Layer,
    zones: Sequence[Region],
    lines: Sequence[Line],
    unit: float,
    place: Callable[[Floats], Floats] = np.asarray,
) -> None:
    """Outline and name zones and lines. `place` maps the picture's coordinates to the layer's."""
    outlines = [(zone.name, zone.outline) for zone in zones]
    outlines += [(line.name, np.array([line.start, line.end])) for line in lines]
    for name, corners in outlines:
        path = [fixed(place(corners))]
        layer.lines(path, ink(_WHITE, 0.6), round(2 * unit) + 1, closed=True)
        layer.lines(path, ink(_PLACE_COLOUR, 0.8), round(unit), closed=True)
        x, y = place(corners[np.lexsort(corners.T)[0]])
        layer.tag(name, x, y, max(12.0, 15 * unit), ink(_PLACE_COLOUR, 0.8))
