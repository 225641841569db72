"""What a tracker shows its user: the live tracks, and the candidate pairs given to a `cost` function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackline.boxes import as_points, centres
from trackline.core.scene import Scene
from trackline.errors import InputError
from trackline.io.results import numbers
from trackline.trackers.engine import Engine
from trackline.types import Bools, Floats, Ints, Records

_STATUS = np.array(["tentative", "confirmed", "lost"])
_BOX = ("x1", "y1", "x2", "y2")


@dataclass(frozen=True, eq=False)
class LiveTracks:
    """A copy of every live track, oldest first, as columns."""

    id: Ints
    """-1 while a track is tentative."""
    serial: Ints
    """A number that every track has from birth, even one that is never reported."""
    box: Floats
    """(N, 4) x1, y1, x2, y2, as filtered or predicted for the last frame. A point is a box with no extent."""
    velocity: Floats
    """(N, 2) pixels per second."""
    growth: Floats
    """(N, 2) change of width and height, in pixels per second."""
    spread: Floats
    """(N, 2) standard deviation, in pixels, of a detection's centre about the last frame's prediction."""
    status: NDArray[np.str_]
    """"tentative", "confirmed" or "lost"."""
    hits: Ints
    """Frames in which the track was detected."""
    misses: Ints
    """Frames since it last was."""
    score: Floats
    """The score of its last detection."""
    belief: Floats
    """How sure the preset is that the track is a real object, from 0 to 1; 1 if it does not judge."""
    class_id: Ints
    """The class of most of its detections, if one has the majority; -1 without classes."""
    row: Ints
    """Its row among the last frame's detections, or -1."""
    obb: Floats | None = None
    """(N, 5) cx, cy, w, h and angle, if the tracker uses oriented boxes."""
    keypoints: Floats | None = None
    """(N, K, 3) the last seen x, y and confidence of each point, moved along with the box, if it uses keypoints."""

    def __len__(self) -> int:
        return len(self.id)

    @property
    def predicted(self) -> Bools:
        """Which boxes are predictions, with no detection in the last frame."""
        return self.misses > 0


@dataclass(frozen=True, eq=False)
class Pairs:
    """The candidate pairs of one frame. Only a track and a detection that are near each other form a pair."""

    id: Ints
    """The track's id; -1 if it is tentative."""
    row: Ints
    """The detection's row in the input."""
    track_box: Floats
    """(N, 4) the track's predicted x1, y1, x2, y2."""
    box: Floats
    """(N, 4) the detection's x1, y1, x2, y2."""
    cost: Floats
    """What the preset itself would charge."""
    limit: Floats
    """A pair can match only if it costs less than this."""
    obb: Floats | None = None
    """(N, 5) the detection's oriented box. This and the fields below are None if the frame has no such shapes."""
    track_obb: Floats | None = None
    """(N, 5) the track's, at its predicted place."""
    keypoints: Floats | None = None
    """(N, K, 3) the detection's x, y and confidence; NaN for a missing point."""
    track_keypoints: Floats | None = None
    """(N, K, 3) the track's last, moved to its predicted place."""
    mask: Floats | None = None
    """(N, 16, 16) the detection's mask, as a grid over its box: the share of each cell that it fills."""
    track_mask: Floats | None = None
    """(N, 16, 16) the track's last."""

    def __len__(self) -> int:
        return len(self.id)


Cost = Callable[[Pairs], ArrayLike]


def live_tracks(engine: Engine, *, points: bool) -> LiveTracks:
    """The view of an engine's tracks."""
    tracks, rows = engine.tracks.take(engine.tracks["serial"].argsort()), engine.scene.detections["row"]
    shapes: dict[str, Any] = {}
    if engine.shapes:
        shapes["obb"] = _track_obb(engine, tracks) if engine.matcher.shapes.per_track_shape["obb_hits"].any() else None
        shapes["keypoints"] = _track_keypoints(engine, tracks) if engine.shapes.keypoints else None
    box = columns(tracks, *_BOX)
    return LiveTracks(
        id=_ids(tracks),
        box=as_points(box) if points else box,
        velocity=columns(tracks, "vx", "vy"),
        growth=columns(tracks, "vw", "vh"),
        spread=np.sqrt(columns(tracks, "var_x", "var_y")),
        status=_STATUS[tracks["status"]],
        row=np.where(tracks["match"] < 0, -1, rows[tracks["match"]]),
        **{name: tracks[name] for name in ("serial", "hits", "misses", "score", "belief", "class_id")},
        **shapes,
    )


def apply_cost(cost: Cost, engine: Engine, scene: Scene) -> None:
    """Replace the costs of the scene's offers by the user's."""
    offers = scene.offers[: scene.state[0]["offers"]]
    if not len(offers):
        return
    tracks, detections = scene.tracks[offers["row"]], offers["column"]
    rows, boxes = scene.detections["row"][detections], scene.boxes[detections]
    payload = scene.payload
    shapes: dict[str, Floats] = {}
    if len(payload.obb):
        shapes |= {"obb": payload.obb[rows], "track_obb": _track_obb(engine, tracks)}
    if len(payload.keypoints):
        shapes |= {"keypoints": payload.keypoints[rows], "track_keypoints": _track_keypoints(engine, tracks)}
    if len(payload.masks):
        known = engine.matcher.shapes.per_track_mask[tracks["slot"]]
        shapes |= {"mask": payload.masks[rows] / 4, "track_mask": known / 4}
    own = offers["cost"].copy(), offers["limit"].copy()
    pairs = Pairs(_ids(tracks), rows, columns(tracks, *_BOX), boxes, *own, **shapes)
    costs = numbers(cost(pairs), "the result of cost")
    if costs.shape != offers.shape:
        raise InputError(f"cost returned shape {costs.shape} for {len(offers)} pairs: return one number per pair")
    offers["cost"] = np.maximum(costs, -1e100)


def columns(records: Records, *names: str) -> Floats:
    """Some fields of a structured array, side by side."""
    result = np.empty((len(records), len(names)))
    for place, name in enumerate(names):
        result[:, place] = records[name]
    return result


def _track_obb(engine: Engine, tracks: Records) -> Floats:
    shape = engine.matcher.shapes.per_track_shape[tracks["slot"]]
    obb = np.hstack([centres(columns(tracks, *_BOX)), columns(shape, "length", "width", "angle")])
    return np.where(shape["obb_hits"][:, None] > 0, obb, np.nan)


def _track_keypoints(engine: Engine, tracks: Records) -> Floats:
    shapes, last = engine.matcher.shapes, columns(tracks, "last_x1", "last_y1", "last_x2", "last_y2")
    points: Floats = shapes.per_track_keypoints[tracks["slot"]]
    points[:, :, :2] += centres(np.where(tracks["match"][:, None] < 0, columns(tracks, *_BOX), last))[:, None]
    points[(points[:, :, 2] == 0) | (shapes.per_track_shape["pose_hits"][tracks["slot"], None] == 0)] = np.nan
    return points


def _ids(tracks: Records) -> Ints:
    return np.where(tracks["id"] > 0, tracks["id"], -1)
