"""Owns the loop's arrays: allocates them, enlarges them when the loop asks, and calls it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackline.core import loop
from trackline.core.assignment import NODE, PAIR
from trackline.core.compiler.gil_handoff import GIL_FLAG
from trackline.core.compiler.jit import specialise
from trackline.core.compiler.simd import aligned
from trackline.core.gating import SPACE_PER_ITEM
from trackline.core.read_detections import GAUGE, SAMPLES
from trackline.core.scene import DETECTION, NO_PAYLOAD, OFFER, STATE, STEP, TRACE, TRACK, Payload, Scene, Workspace
from trackline.errors import InputError
from trackline.trackers.settings import Settings
from trackline.types import Float32s, Floats, Ints, Records

MAX_DETECTIONS = 200_000
"""Per frame."""
MAX_PAIRS = 12_000_000
"""Candidate pairs per frame: about 3,400 boxes that all overlap each other."""

NO_EMBEDDINGS: Float32s = np.zeros((0, 0), np.float32)
NO_TRACE: Records = np.zeros(0, TRACE)


class ShapeLayout(NamedTuple):
    """The arguments of `shape_fusion`, for the payloads seen so far."""

    cost_per_nat: float = 0.0
    keypoints: int = 0
    mask_side: int = 0


class Engine:
    """The arrays of one tracker, and the compiled loop for its parts."""

    def __init__(self, settings: Settings, fps: float, look_width: int = 0) -> None:
        self.look_width = look_width
        self.shapes: ShapeLayout | None = None
        self.motion: Any
        self.matcher: Any
        self.motion, self.matcher = settings.parts(look_width)
        self.gauge, self.samples = np.zeros(1, GAUGE), np.zeros((SAMPLES, 3))
        boxes, pairs = np.zeros((0, 4)), np.zeros(0, PAIR)
        tracks, detections, offers = np.zeros(0, TRACK), np.zeros(0, DETECTION), np.zeros(0, OFFER)
        state = np.zeros(1, STATE)
        cells = np.zeros(0, np.int64)
        self.scene = Scene(
            settings.rules(fps), state, tracks, detections, boxes, boxes, pairs, offers, cells, NO_EMBEDDINGS
        )
        self.reserve(32)
        self.entry: Callable[..., int] = self._first_call

    @property
    def state(self) -> Any:
        return self.scene.state[0]

    @property
    def tracks(self) -> Records:
        """The live tracks."""
        return self.scene.tracks[: self.state["tracks"]]

    def run(
        self,
        rows: Floats,
        steps: Records,
        ids: Ints,
        trace: Records = NO_TRACE,
        embeddings: Float32s = NO_EMBEDDINGS,
        payload: Payload = NO_PAYLOAD,
        on_offers: Callable[[Scene], None] | None = None,
    ) -> int:
        """Run the loop to the end of `steps`, or carry on a run that stopped. Arrays must be C-contiguous."""
        self.scene.rules["pause"] = on_offers is not None
        plain = embeddings is NO_EMBEDDINGS and payload is NO_PAYLOAD
        try:
            while True:
                scene = self.scene if plain else self.scene._replace(embeddings=embeddings, payload=payload)
                outcome = self.entry(scene, self.workspace, self.motion, self.matcher, rows, steps, ids, trace)
                if outcome == loop.NEEDS_ROOM:
                    self._make_room()
                elif outcome == loop.PAUSED and on_offers:
                    on_offers(scene)
                else:
                    return outcome
        except BaseException:
            self.state["step"], self.state["phase"] = 0, loop.FRESH
            raise

    def reserve(self, objects: int, pairs: int = 0) -> None:
        """Make room for so many tracks and detections together, and for so many candidate pairs."""
        scene, before = self.scene, len(self.scene.tracks)
        objects = max(objects, before)
        pairs = max(pairs, len(scene.pairs), 4 * objects + 16)
        grown: dict[int, NDArray[Any]] = {}

        def fitted(name: str, array: NDArray[Any]) -> NDArray[Any]:
            if name.startswith("per_") and id(array) not in grown:
                grown[id(array)] = _resized(array, pairs if name.startswith("per_pair") else objects)
            return grown.get(id(array), array)

        self.motion, self.matcher = _mapped(self.motion, fitted), _mapped(self.matcher, fitted)
        names = "tracks", "detections", "boxes", "areas"
        columns: dict[str, Any] = {name: _resized(getattr(scene, name), objects) for name in names}
        columns["tracks"]["slot"][before:] = np.arange(before, objects)
        columns["cells"] = np.zeros(SPACE_PER_ITEM * (objects + 1), np.int64)
        self.scene = scene._replace(**columns, pairs=np.zeros(pairs, PAIR), offers=np.zeros(2 * pairs, OFFER))
        self.workspace = Workspace(np.zeros(2 * pairs, PAIR), np.zeros(objects, NODE), GIL_FLAG)

    def change_matcher(self, settings: Settings, look_width: int, shapes: ShapeLayout | None) -> None:
        """Change to the matcher for these embeddings and shapes. What the two have in common carries over."""
        kept, matcher = dict(_kept(self.matcher)), settings.matcher(look_width)
        if shapes:
            from trackline.core.matching.shape_fusion import shape_fusion

            matcher = shape_fusion(matcher, *shapes)

        def carried(name: str, array: NDArray[Any]) -> NDArray[Any]:
            old = kept.get(name, array)
            return old if (old.dtype, old.shape[1:]) == (array.dtype, array.shape[1:]) else array

        self.matcher, self.entry = _mapped(matcher, carried), self._first_call
        self.look_width, self.shapes = look_width, shapes
        self.reserve(0)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Put the state back if the block raises."""
        before = {name: array.copy() for name, array in self.stored()}
        try:
            yield
        except BaseException:
            for name, array in self.stored():
                array[: len(before[name])] = before[name]
            self.scene.tracks["slot"][len(before["tracks"]) :] = range(len(before["tracks"]), len(self.scene.tracks))
            raise

    def stored(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """By name, every array that one frame leaves for the next."""
        yield from ((name, getattr(self.scene, name)) for name in ("state", "tracks", "detections"))
        yield from {"gauge": self.gauge, "samples": self.samples}.items()
        for role, part in (("motion", self.motion), ("matcher", self.matcher)):
            yield from ((f"{role}.{name}", array) for name, array in _kept(part))

    def _make_room(self) -> None:
        objects, pairs = int(self.state["tracks"] + self.state["detections"]), int(self.state["pairs"])
        if self.state["phase"] == loop.FRESH:
            if self.state["detections"] > MAX_DETECTIONS:
                raise InputError(
                    f"{self.state['detections']:,} detections in one frame are over the limit of {MAX_DETECTIONS:,}: "
                    "apply a score threshold, or check the frame numbers"
                )
            self.reserve(2 * objects)
        elif pairs > MAX_PAIRS:
            self.state["pairs"] = 0
            raise InputError(
                f"over {MAX_PAIRS:,} pairs of a track and a detection overlap in one frame, which is the limit: "
                "apply non-maximum suppression to the detections"
            )
        else:
            self.reserve(0, min(2 * pairs, pairs + 100_000))

    def _first_call(self, *arguments: Any) -> int:
        """Compile or load the loop, and call it. Later calls skip Numba's type check, which is slow."""
        frames = np.zeros((0, 4)), np.zeros(0, STEP), np.zeros(0, np.int64), NO_TRACE
        self.entry = specialise(loop.run, self.scene, self.workspace, self.motion, self.matcher, *frames)
        return self.entry(*arguments)


def _mapped(part: Any, change: Callable[[str, NDArray[Any]], NDArray[Any]]) -> Any:
    """A part with each array, at any depth, passed through `change` with its name."""
    items = part._asdict().items()
    return type(part)(*(_mapped(v, change) if isinstance(v, tuple) else change(name, v) for name, v in items))


def _kept(part: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in part._asdict().items():
        if isinstance(value, tuple):
            yield from _kept(value)
        elif name.startswith(("per_track", "memory")):
            yield name, value


def _resized(array: NDArray[Any], length: int) -> NDArray[Any]:
    if len(array) == length:
        return array
    return aligned(array, length)
