"""Draw one frame's tracks: a mark, a label and a fading trail for each, and the places with their counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trackline.analysis.events import Events, ids_and_rows
from trackline.analysis.measure import LiveUnits
from trackline.analysis.render.layer import Ink, Layer, bgr_colour, fixed, ink
from trackline.arenas import read_arenas
from trackline.boxes import obb_corners, sizes
from trackline.camera import CameraEstimator
from trackline.checks import BoxFormat, Fps, Scale, Seconds, checked, listed
from trackline.errors import InputError, unknown
from trackline.ground import read_ground
from trackline.indexing import expand, groups
from trackline.io.inputs import six_columns
from trackline.io.video import Frame
from trackline.regions import Line, Lines, Region, Zones, anchor_points, read_lines, read_regions, warn_of_stray_places
from trackline.rle import Runs
from trackline.tables import DEFAULT_FPS, Tracks
from trackline.types import Floats, Image, Ints

STYLES = ("auto", "boxes", "circles", "broadcast")
LABELS = ("id", "class", "speed")

_FADE_STEPS = 8
_TRAIL_STEP = 10
_MAX_TRAIL_POINTS = 200_000
_PLACE_COLOUR = (70, 52, 40)
_WHITE = (255, 255, 255)

_Map = Callable[[Floats], Floats]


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
    labels
        What to write beside each track: any of "id", "class" and "speed", as a list or with commas.
    zones, lines
        Places to outline, with their running counts.
    arenas
        Regions to outline, without counts.
    ground, scale, unit
        The units of the speeds, as for `measure`. Metres give km/h.
    fps
        Frames a second, for frames that come without a time. The default is 30.
    class_names
        Names for the class numbers, as a list or a dictionary.
    box_format
        The layout of the boxes given to `annotate`, as for `Tracker`.
    """

    @checked
    def __init__(
        self,
        style: str = "auto",
        *,
        trail: Seconds = 2.0,
        labels: str | Iterable[str] | None = None,
        zones: Zones = (),
        lines: Lines = (),
        arenas: Zones = (),
        ground: Any = None,
        scale: Scale | None = None,
        unit: str | None = None,
        fps: Fps | None = None,
        class_names: Sequence[str] | Mapping[int, str] = (),
        box_format: BoxFormat = "xyxy",
    ) -> None:
        self._box_format = box_format
        if style not in STYLES:
            raise unknown("style", style, STYLES)
        self._labels = [name.lower() for name in listed("id" if labels is None else labels)]
        for name in set(self._labels) - set(LABELS):
            raise unknown("label", name, LABELS)
        self._style, self._trail, self._fps, self._frames = style, trail, fps or DEFAULT_FPS, 0
        self._ground, self._arenas = read_ground(ground), read_arenas(arenas)
        self._units = LiveUnits(ground=self._ground, scale=scale, unit=unit or "mm")
        self._names = dict(class_names if isinstance(class_names, Mapping) else enumerate(class_names))
        self._layer: Layer | None = None
        self._ids, self._times, self._points = np.empty(0, np.int64), np.empty(0), np.empty((0, 2))
        zones, lines = read_regions(zones), read_lines(lines)
        self._events = Events(zones, lines, ground=self._ground, class_names=self._names) if zones or lines else None
        self._camera = None
        if style == "broadcast" and trail:
            self._camera = CameraEstimator()

    def annotate(self, picture: Frame | Image, tracks: Any, boxes: Any = None, *, time: float | None = None) -> None:
        """Draw the next frame's tracks on its picture, in place.

        Parameters
        ----------
        picture
            An upright (H, W, 3) BGR image, or a frame of `track_live` or `Video`.
        tracks, boxes
            The frame's `Tracks`, whose keypoints, masks and oriented boxes are drawn too. Or the ids that
            `Tracker.update` returned and the detections that it was given. Rows with a negative id are skipped.
        time
            Seconds. By default it is the frame's own, or follows `fps`.
        """
        self._frames += 1
        if isinstance(picture, Frame):
            size, time = picture.size, picture.time if time is None else time
        elif isinstance(picture, np.ndarray) and picture.shape[2:] == (3,) and picture.dtype == np.uint8:
            size = picture.shape[1], picture.shape[0]
        else:
            raise InputError("picture must be a (height, width, 3) array of uint8, or a frame of track_live")
        time = (self._frames - 1) / self._fps if time is None else time
        if not isinstance(tracks, Tracks):
            ids, rows = ids_and_rows(tracks, boxes, self._box_format)
            tracks = Tracks.of(np.ones(len(ids)), rows[:, :4], id=ids, class_id=six_columns(rows)[:, 5])
        tracks = tracks.take((tracks.id >= 0) & np.isfinite(tracks.box).all(axis=1))
        self._names |= dict(enumerate(tracks.class_names))
        places = self._events.places if self._events else ()
        if self._layer is None or self._layer.size != size:
            self._layer = Layer(size)
            warn_of_stray_places(places, size)
        layer, unit = self._layer, max(0.7, float(np.sqrt(size[0] * size[1])) / 700)
        on_ground = "bottom" if self._style == "broadcast" else self._ground.anchor if self._ground else "centre"
        anchors = anchor_points(tracks.box, on_ground if self._style != "circles" else "centre")
        if self._camera is not None:
            motion = self._camera(picture.grey() if isinstance(picture, Frame) else picture, tracks.box)
            self._points = self._points @ motion[:, :2].T + motion[:, 2]
        draw_outlines(layer, (*self._arenas, *places), unit)
        if self._trail:
            self._remember(time, tracks.id, anchors)
            self._draw_trails(layer, time, unit)
        self._draw_marks(layer, tracks, anchors, self._texts(tracks, time), unit)
        draw_names(layer, self._arenas, unit)
        if self._events:
            self._events.feed(tracks, time=time, frame=self._frames)
            draw_names(layer, places, unit, captions=_captions(self._events, tracks))
        layer.blend_into(picture)

    def _texts(self, tracks: Tracks, time: float) -> list[str]:
        parts = {"id": [str(id) for id in tracks.id.tolist()]}
        parts["class"] = ["" if id < 0 else self._names.get(id) or f"class {id}" for id in tracks.class_id.tolist()]
        if "speed" in self._labels:
            unit = "km/h" if self._units.unit == "m" else f"{self._units.unit}/s"
            speeds = self._units.add(tracks, time)[f"speed_{unit.replace('/', '_per_')}"].tolist()
            parts["speed"] = [f"{speed:.{int(speed < 9.95)}f} {unit}" if speed >= 0 else "" for speed in speeds]
        return [", ".join(filter(None, (parts[name][row] for name in self._labels))) for row in range(len(tracks))]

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
        first, last = groups(np.append(False, same & (age[1:] == age[:-1])))
        # A thick line costs by the corner, so points a few pixels apart are merged.
        kept = np.asarray(np.diff(points // (_TRAIL_STEP * unit), axis=0, prepend=np.nan).any(axis=1))
        goes_on = np.append(same, False)[last]
        kept[first] = kept[last[~goes_on]] = True
        path, place = fixed(points[kept]), np.cumsum(kept)
        stops = place[last] + goes_on
        strokes = defaultdict(list)
        for start, stop, id, step in zip(*(a.tolist() for a in (place[first] - 1, stops, ids[first], age[first]))):
            strokes[step, bgr_colour(id)].append(path[start:stop])
        width = max(2, round(2 * unit))
        for (step, colour), paths in sorted(strokes.items(), reverse=True):
            layer.lines(paths, ink(colour, 0.9 * (1 - step / _FADE_STEPS)), width)

    def _draw_marks(self, layer: Layer, tracks: Tracks, anchors: Floats, texts: list[str], unit: float) -> None:
        boxes, extent, width, height = tracks.box, sizes(tracks.box), max(1, round(1.6 * unit)), _text_height(unit)
        boxed = self._style == "boxes" or (self._style == "auto" and bool(extent.any()))
        if boxed:
            outlines, tags = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2), boxes[:, :2] - (width / 2, 0)
            if tracks.obb is not None:
                turned = np.isfinite(tracks.obb).all(axis=1)
                outlines[turned] = obb_corners(tracks.obb[turned])
                tags[turned] = outlines[np.arange(len(boxes)), outlines[..., 1].argmin(axis=1)][turned]
        elif self._style == "broadcast":
            radius = np.maximum(0.3 * extent[:, 1] + 0.1 * extent[:, 0], 9 * unit)
            outlines, width = anchors[:, None] + radius[:, None, None] * _RING, max(2, width)
            tags = anchors + np.outer(0.35 * radius + height + unit, (0, 1))
        else:
            radius = np.maximum(0.45 * np.hypot(*extent.T) + 4 * unit, 7 * unit)
            outlines, tags = anchors[:, None] + radius[:, None, None] * _CIRCLE, anchors - np.outer(radius, (0, 1))
            for outline in fixed(outlines):  # keep the animal clear of trails
                layer.fill(outline, ink(_WHITE, 0))
        inks = [
            ink(bgr_colour(id), 0.45 if weak else 1) for id, weak in zip(tracks.id.tolist(), tracks.source.tolist())
        ]
        _draw_masks(layer, tracks)
        for outline, colour in zip(fixed(outlines), inks):
            layer.lines([outline], colour, width, closed=boxed)
        _draw_keypoints(layer, tracks, inks, width)
        in_view = (boxes[:, 2:] >= 0).all(axis=1) & (boxes[:, :2] <= layer.size).all(axis=1)
        for row in np.flatnonzero(in_view).tolist():
            if texts[row]:
                layer.tag(texts[row], tags[row, 0], tags[row, 1], height, inks[row], centred=not boxed)


def _captions(events: Events, tracks: Tracks) -> dict[tuple[str, str], str]:
    """The counts beside each zone's name (under "") and each line's directions."""
    captions = {}
    for place in events.places:
        counts = events.counts[place.name]
        if isinstance(place, Line):
            for way in place.directions:
                classes = sorted(counts[way].items(), key=lambda item: -item[1])[:3]
                detail = ", ".join(f"{count} {name}" for name, count in classes if name)
                captions[place.name, way] = f" {sum(counts[way].values())}" + f": {detail}" * (len(classes) > 1)
        else:
            inside = place.contains(anchor_points(tracks.box, place.anchor)).sum()
            captions[place.name, ""] = f": {inside} now, {sum(counts['enter'].values())} entered"
    return captions


def _draw_masks(layer: Layer, tracks: Tracks) -> None:
    if tracks.masks is None:
        return
    masks = Runs.parse(tracks.masks)
    for row, id in enumerate(tracks.id.tolist()):
        start, stop = (edge[masks.first[row] : masks.first[row + 1]] for edge in (masks.start, masks.stop))
        if len(start):
            run, place = expand(stop - start)
            layer.dots(*np.divmod(start[run] + place, int(tracks["mask_size"][row, 0])), ink(bgr_colour(id), 0.4))


def _draw_keypoints(layer: Layer, tracks: Tracks, inks: list[Ink], width: int) -> None:
    edges = np.array(tracks.skeleton.edges if tracks.skeleton else (), np.int64).reshape(-1, 2)
    for points, colour in zip(() if tracks.keypoints is None else tracks.keypoints[..., :2], inks):
        seen = np.isfinite(points).all(axis=1)
        dots = list(fixed(np.repeat(points[seen, None], 2, axis=1)))
        layer.lines(list(fixed(points[edges[seen[edges].all(axis=1)]])), colour, width)
        layer.lines(dots, ink(_WHITE), 3 * width + 2)
        layer.lines(dots, colour, 3 * width)


def _text_height(unit: float) -> float:
    return max(12.0, 15 * unit)


def draw_outlines(layer: Layer, places: Sequence[Region | Line], unit: float, to_layer: _Map = np.asarray) -> None:
    """Outline zones and lines. `to_layer` maps the picture's coordinates to the layer's."""
    for place in places:
        if np.isfinite(corners := to_layer(place.outline)).all():
            _stroke(layer, [corners], unit, closed=True)


def draw_names(
    layer: Layer,
    places: Sequence[Region | Line],
    unit: float,
    to_layer: _Map = np.asarray,
    captions: Mapping[tuple[str, str], str] | None = None,
) -> None:
    """Name zones and lines, and point out each line's directions. `captions` follow the names and directions."""
    height, plate, captions = _text_height(unit), ink(_PLACE_COLOUR, 0.8), captions or {}
    for place in places:
        if not np.isfinite(corners := to_layer(place.outline)).all():
            continue
        x, y = corners[np.lexsort(corners.T)[0]]
        layer.tag(place.name + captions.get((place.name, ""), ""), x, y, height, plate)
        if isinstance(place, Line):
            ends, right = np.clip(corners, 0, layer.size), (place.outline[1] - place.outline[0])[::-1] * (-1, 1)
            along = (corners[1] - corners[0]) / (np.linalg.norm(corners[1] - corners[0]) or 1)
            across = along[::-1] * (-1, 1)
            if across @ (to_layer(place.outline[:1] + right / np.linalg.norm(right))[0] - corners[0]) < 0:
                across = -across  # the layer mirrors the picture
            for sign, way in zip((1, -1), place.directions):
                foot, out = ends.mean(axis=0) + sign * 0.8 * height * along, sign * height * across
                barbs = foot + 1.5 * out + np.outer((1, 0, -1), 0.35 * height * along) - np.outer((1, 0, 1), 0.5 * out)
                _stroke(layer, [np.array([foot, foot + 1.5 * out]), barbs], unit)
                text = way + captions.get((place.name, way), "")
                x, y = foot + 1.7 * out + sign * across * (layer.tag_width(text, height) / 2, height / 2)
                layer.tag(text, x, y + height / 2, height, plate, centred=True)


def _stroke(layer: Layer, paths: list[Floats], unit: float, *, closed: bool = False) -> None:
    """A dark line with a light border, which shows on any picture."""
    for colour, width in ((ink(_WHITE, 0.6), round(2 * unit) + 1), (ink(_PLACE_COLOUR, 0.8), round(unit))):
        layer.lines([fixed(path) for path in paths], colour, width, closed=closed)
