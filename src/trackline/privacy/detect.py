"""Look for faces, plates or a user's own objects in every frame."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Annotated, Any, TypeVar

import numpy as np

from trackline.checks import check, listed
from trackline.cpus import usable_cores
from trackline.detect.choose import Detector, load_detector
from trackline.errors import InputError, unknown
from trackline.io.kinds import name_of
from trackline.io.output import PathLike
from trackline.io.video import Frame, Video
from trackline.privacy.cuts import CutFinder, thumbnail
from trackline.privacy.validate import check_in_pixels, full_rows
from trackline.progress import progress
from trackline.tables import Detections
from trackline.types import Float32s, Floats, Image, Ints

T = TypeVar("T")

KINDS = ("faces", "plates")
_CONFIDENT = {"faces": 0.4, "plates": 0.3, "own": 0.3}
"""The score from which each detector is more often right than wrong, or near enough to mask."""
_CLOSE_LOOKS = 0.4
"""Seconds between the close looks. Tracking and following cover the frames between."""
_MOST_THREADS = 6
_PLATE_LIMITS = "The plate model misses plates that are tilted, in shadow or tiny: look through the result."


class Finder:
    """The detectors for what is to be hidden, as one. Its scores are on a common scale, on which 0.5 is confident.

    Parameters
    ----------
    hide
        "faces", "plates" or both. By default faces, unless there is a `detector`.
    detector
        Anything that `load_detector` takes. All that it finds is hidden, or just its `classes`.
    tile
        Run `detector` on tiles of this many pixels as well as on the whole picture, for small objects.
    threads
        CPU threads for one call of a built-in detector; by default one per core.
    """

    def __init__(
        self,
        hide: str | Iterable[str] | None = None,
        detector: PathLike | Detector | None = None,
        *,
        classes: str | Iterable[str | int] | None = None,
        tile: int | None = None,
        threads: int = 0,
    ) -> None:
        kinds = _kinds(hide)
        if isinstance(detector, str) and detector in KINDS:
            kinds, detector = list(dict.fromkeys([*kinds, detector])), None
        if detector is None and (classes is not None or tile is not None):
            raise InputError("classes and tile apply to your own detector: name one, or leave them out")
        self.kinds = kinds or ([] if detector else ["faces"])
        self._detectors = [(_built_in(kind, threads, os.environ.get("TRACKLINE_MODELS")), kind) for kind in self.kinds]
        self.own = None if detector is None else getattr(detector, "__name__", None) or _label(detector)
        """What to call the user's detector."""
        if detector is not None:
            self._detectors.append((_tiled(load_detector(detector, classes=classes), tile), "own"))
        self.class_names = (*(kind[:-1] for kind in self.kinds), *(["other"] if self.own else []))

    def __call__(self, image: Image, *, closely: bool = False) -> Floats:
        """(N, 6) detections. Looking `closely` takes longer, and finds the smallest faces too."""
        found = []
        for number, (detector, kind) in enumerate(self._detectors):
            options = {"closely": closely} if kind == "faces" else {}
            rows, least = full_rows(detector(image, **options)), _CONFIDENT[kind]
            if kind == "own":
                check_in_pixels(rows[:, :4], f"the boxes from {self.own}")
            rows[:, 4], rows[:, 5] = np.interp(rows[:, 4], (0, least, 1), (0, 0.5, 1)), number
            found.append(rows)
        return np.vstack(found)

    def summary(self) -> str:
        """What is looked for, and what is not."""
        sought = [*self.kinds, *([f"what {self.own} detects"] if self.own else [])]
        skipped = [kind for kind in KINDS if kind not in self.kinds]
        cure = f" To add {' and '.join(skipped)}, pass --hide faces,plates." if skipped else ""
        others = ", ".join([*skipped, "bodies, tattoos, text, screens and voices"])
        caution = f"\n{_PLATE_LIMITS}" if "plates" in self.kinds else ""
        return f"Looked for: {' and '.join(sought)}. Not looked for: {others}.{cure}{caution}"


def scan(video: Video, finder: Finder | None) -> tuple[Detections, Ints]:
    """The detections in every frame, if there is a `finder`, and the first frame of each new shot."""

    # Detectors miss what is squeezed, so pixels that are not square are stretched as a player stretches them.
    (width, height), aspect = video.orientation.turn(video.size), min(max(float(video.pixel_aspect), 0.25), 4)
    shown = video.orientation.turn((round(width * max(aspect, 1)), round(height / min(aspect, 1))))
    scale = (*np.tile(np.divide(video.size, shown), 2), 1, 1)

    def look(frame: Frame) -> tuple[Floats, Float32s]:
        image = frame.bgr(shown if finder else (64, 48))
        small = thumbnail(image)
        closely = (frame.number - 1) % max(round(_CLOSE_LOOKS * video.rate), 1) == 0
        return finder(image, closely=closely) * scale if finder else np.zeros((0, 6)), small

    # Whole frames on separate threads keep the cores busier than one frame on all. A user's detector may not allow it.
    threads = 1 if finder is None or finder.own else min(usable_cores() * 3 // 2, _MOST_THREADS)
    cuts, found, counts = CutFinder(), [], []
    for rows, small in progress(_in_order(look, video.frames(), threads), "Looking", video.expected_length):
        cuts.add(small)
        counts.append(len(rows))
        found.append(rows.tobytes())
    rows = np.frombuffer(b"".join(found)).reshape(-1, 6)
    frame = np.repeat(np.arange(1, len(counts) + 1), counts)
    names = finder.class_names if finder else ()
    table = Detections.of(
        frame, rows[:, :4], score=rows[:, 4], class_id=rows[:, 5], class_names=names, footage=video.footage
    )
    return table, cuts.cuts()


def _in_order(work: Callable[[Frame], T], frames: Iterable[Frame], threads: int) -> Iterator[T]:
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads, "trackline-detect") as pool:
        for frame in frames:
            pending.append(pool.submit(work, frame))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _kinds(hide: str | Iterable[str] | None) -> list[str]:
    names = [] if hide is None else [name.lower() for name in listed(hide)]
    for name in names:
        if name not in KINDS:
            raise unknown("thing to hide", name, KINDS)
    return [kind for kind in KINDS if kind in names]


@cache
def _built_in(kind: str, threads: int, models: str | None) -> Detector:
    """Loaded once per process and models folder, since a batch may hold thousands of stills."""
    from trackline.detect.neural.faces import FaceDetector
    from trackline.detect.neural.plates import PlateDetector

    return FaceDetector(threads=threads) if kind == "faces" else PlateDetector(threads=threads)


def _tiled(detector: Detector, tile: int | None) -> Detector:
    from trackline.detect.tiling import Tiled

    if tile is None:
        return detector
    tile = check("tile", tile, Annotated[int, 64, 10**6, "pixels"])
    return Tiled(
        look=lambda image: full_rows(detector(image)), tile=tile, seam=tile // 6, step=2.5, coarsest=tile, overlap=0.5
    )


def _label(detector: Any) -> str:
    return name_of(detector, type(detector).__name__)
