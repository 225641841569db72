"""Detect faces, plates or a user's own objects in every frame."""

from array import array
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple

import cv2
import numpy as np

from trackline.boxes import areas, clip, whole_pixels
from trackline.checks import check, listed
from trackline.cpus import usable_cores
from trackline.detect.choose import load_detector
from trackline.detect.found import Detector
from trackline.detect.neural.models import ModelUnavailableError
from trackline.detect.nms import nms
from trackline.detect.scan import map_in_order
from trackline.detect.views import EVERYWHERE, Changed, Searcher, Span, Tiled, cut_out
from trackline.errors import InputError, unknown
from trackline.io.kinds import name_of
from trackline.io.output import PathLike
from trackline.io.video import Video
from trackline.privacy.changes import Carrier, CutFinder, Job, narrowed, thumbnail
from trackline.privacy.settings import CONFIDENT
from trackline.privacy.validate import are_boxes, check_in_pixels, full_rows
from trackline.progress import progress
from trackline.tables import Detections
from trackline.types import Float32s, Floats, Image, Ints

KINDS = ("faces", "plates")
_CONFIDENT = {"faces": 0.4, "plates": 0.3, "own": 0.3}
"""The score from which each detector is more often right than wrong, or near enough to mask."""
PLAUSIBLE = 0.3
"""In a video, a detection that scores less is not verified, and less evidence than this counts for nothing."""
_TURN = 360
_TURNED_MEMORY = 2.0
"""Seconds."""
_MOST_THREADS = 6
_AHEAD_FRAMES, _AHEAD_PIXELS = 26, 30_000_000
"""A key frame takes as long as the many after it, so the other threads need this much work in hand."""
_CROP_BYTES = 40_000_000
"""Crops are held up to this, so that the video need not be decoded again to verify its detections."""


class Crop(NamedTuple):
    """A detection of a built-in detector, with as much of its frame as verification needs."""

    detector: Searcher
    image: Image
    row: Floats

    def verify(self, hopeless: float) -> float:
        """`Searcher.verify`."""
        return self.detector.verify(self.image, self.row, hopeless)


Weigh = Callable[[Detections, dict[int, Crop], Ints], Floats]
"""(N,) the evidence for each detection in a stretch of a video, given their crops by row and the cuts so far."""


class Finder:
    """The detectors for what is to be hidden, as one. An object's class is the number of the detector that found it.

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
        """The built-in detectors, which come first."""
        label = getattr(detector, "__name__", None) or name_of(detector, type(detector).__name__)
        self.own = None if detector is None else label
        """What to call the user's detector."""
        self.class_names = (*(kind[:-1] for kind in self.kinds), *(["other"] if self.own else []))
        self._detectors: list[Any] = []
        self._turned_at, missing = -np.inf, []
        for name in [*self.kinds, *([detector] if detector else [])]:
            try:
                own = name is detector
                found = load_detector(name, classes=classes) if own else load_detector(name, threads=threads)
                self._detectors.append(_tiled(found, tile) if own else found)
            except ModelUnavailableError as error:
                missing.append(str(error))
        if missing:
            raise ModelUnavailableError("\nand ".join(missing))

    def __call__(self, image: Image, span: Span = None) -> Floats:
        """(N, 6) detections in a live picture, with scores on the `common_scale`.

        Faces that are not upright are looked for now and then in the `span`, and in every picture while there are any.
        """
        found = [self._checked(number, detector(image)) for number, detector in enumerate(self._detectors)]
        if "faces" in self.kinds and span:
            shown = None if 0 <= span[0] - self._turned_at < _TURNED_MEMORY else span
            if len(turned := self._detectors[0].turned(image, shown)):
                self._turned_at, found[0] = span[0], nms(np.vstack([found[0], turned]), 0.3, by_class=False)
        rows = np.vstack(found)
        rows[:, 5] = np.repeat(np.arange(len(found)), [len(part) for part in found])
        rows[:, 4] = self.common_scale(rows[:, 4], rows[:, 5].astype(np.int64))
        return rows

    def search(self, image: Image, span: Span = None, changed: Changed = EVERYWHERE) -> Floats:
        """(N, 6) detections from `Searcher.search`. The last column is ``class * 360 + angle``.

        An object across the seam of a panorama gets a box on each side.
        """
        found = [self._search(image, span, changed)]
        if is_panorama(image):
            reach = image.shape[1] // 6
            rows = self._search(np.hstack([image[:, -reach:], image[:, :reach]]), span)
            rows = rows[(rows[:, 0] < reach) & (rows[:, 2] > reach)]
            found += [rows + np.array([x, 0, x, 0, 0, 0]) for x in (-reach, image.shape[1] - reach)]
        return np.vstack(found)

    def crop(self, image: Image, row: Floats) -> Crop:
        """What is needed to verify a row of `search`, which a built-in detector found."""
        width, x, (class_id, angle) = image.shape[1], 0, divmod(int(row[5]), _TURN)
        if (row[0] < 0 or row[2] > width) and is_panorama(image):
            x, image = width // 2 - width * (row[0] >= 0), np.roll(image, width // 2, axis=1)
        detector: Searcher = self._detectors[class_id]
        return Crop(detector, *cut_out(image, np.append(row[:5] + np.array([x, 0, x, 0, 0]), angle), detector.context))

    def common_scale(self, score: Floats, class_id: Ints) -> Floats:
        """The detectors' own scores, mapped so that `CONFIDENT` means the same for each."""
        scales = [np.interp(score, (0, _CONFIDENT[kind], 1), (0, CONFIDENT, 1)) for kind in (*self.kinds, "own")]
        return np.asarray(np.choose(class_id, scales))

    def summary(self) -> str:
        """What is looked for, and what is not."""
        sought = [*self.kinds, *([f"what {self.own} detects"] if self.own else [])]
        skipped = [kind for kind in KINDS if kind not in self.kinds]
        cure = f" To add {' and '.join(skipped)}, pass --hide faces,plates." if skipped else ""
        others = ", ".join([*skipped, "bodies, tattoos, text, screens and voices"])
        return f"Looked for: {' and '.join(sought)}. Not looked for: {others}.{cure}"

    def _search(self, image: Image, span: Span, changed: Changed = EVERYWHERE) -> Floats:
        found = []
        for number, detector in enumerate(self._detectors):
            built_in = number < len(self.kinds)
            rows = detector.search(image, span, changed) if built_in else self._checked(number, detector(image))
            rows[:, 5] = number * _TURN + (rows[:, 5] if built_in else 0)
            found.append(rows)
        return np.vstack(found)

    def _checked(self, number: int, found: Any) -> Floats:
        rows = full_rows(found)
        if number == len(self.kinds):
            check_in_pixels(rows[:, :4], f"the boxes from {self.own}")
        return rows


def find_all(
    video: Video, finder: Finder | None, *, skip: bool = False, weigh: Weigh | None = None
) -> tuple[Detections, Ints]:
    """The detections in every frame, if there is a `finder`, and the first frame of each new shot.

    Scores are the detectors' own. With `skip`, faces are searched for only where the picture has changed, and the
    extra column `carried` marks the rows that `Carrier` adds. With `weigh`, there is a column `evidence`.
    """
    cuts, carrier, step = CutFinder(), Carrier(), 1 / float(video.rate)
    skip = skip and finder is not None and "faces" in finder.kinds
    search = partial(_search_frame, finder, (0 if video.is_still else PLAUSIBLE) if weigh else np.inf)
    findings = _Findings(video, finder, weigh, cuts)
    with closing(video.frames()) as frames:
        whole = (Job(one, None if video.is_still else ((one.number - 1) * step, one.number * step)) for one in frames)
        jobs = narrowed(whole) if skip else whole
        in_turn = ((job, search(job)) for job in jobs)  # a user's detector need not be safe in threads
        ahead = min(_AHEAD_FRAMES, _AHEAD_PIXELS // (video.size[0] * video.size[1])) * skip
        done = in_turn if finder and finder.own else map_in_order(search, jobs, detector_threads(), ahead)
        with closing(done):
            for job, (small, rows, crops) in progress(done, "Detecting", video.expected_length):
                cuts.add(small)
                carried = carrier.step(job, rows[rows[:, 5] < _TURN]) if skip else np.zeros((0, 7))
                findings.add(job.frame.number, rows, crops, carried)
    return findings.table(), cuts.cuts()


class _Findings:
    """Gathers the rows of `find_all`, and has them weighed whenever their crops have used up the room for those."""

    def __init__(self, video: Video, finder: Finder | None, weigh: Weigh | None, cuts: CutFinder) -> None:
        self._video, self._finder, self._weigh, self._cuts = video, finder, weigh, cuts
        self._values, self._evidence = array("d"), array("d")
        self._crops: dict[int, Crop] = {}
        self._bytes = 0

    def add(self, frame: int, rows: Floats, crops: dict[int, Crop], carried: Floats) -> None:
        """Take a frame's (N, 6) rows with their crops, and the (M, 7) rows that they vouch for in earlier frames."""
        waiting = len(self._values) // 8 - len(self._evidence)
        self._crops |= {waiting + row: crop for row, crop in crops.items()}
        self._bytes += sum(crop.image.nbytes for crop in crops.values())
        self._values.extend(value for row in rows.tolist() for value in (frame, *row, False))
        self._values.extend(value for row in carried.tolist() for value in (*row, True))
        if self._bytes > _CROP_BYTES:
            self._weigh_stretch()

    def table(self) -> Detections:
        """All the rows, in frame order."""
        self._weigh_stretch()
        found = self._rows_from(0)
        evidence = {"evidence": np.array(self._evidence)} if self._weigh else {}
        return replace(found, extra={**found.extra, **evidence}).sorted_by("frame")

    def _weigh_stretch(self) -> None:
        if self._weigh:
            stretch = self._rows_from(len(self._evidence))
            self._evidence.extend(self._weigh(stretch, self._crops, self._cuts.cuts()).tolist())
            self._crops, self._bytes = {}, 0

    def _rows_from(self, first: int) -> Detections:
        rows = np.array(self._values[8 * first :]).reshape(-1, 8)
        class_id, angle = np.divmod(rows[:, 6].astype(np.int64), _TURN)
        return Detections.of(
            rows[:, 0],
            rows[:, 1:5],
            score=rows[:, 5],
            class_id=class_id,
            class_names=self._finder.class_names if self._finder else (),
            extra={"angle": angle, "carried": rows[:, 7] > 0},
            footage=self._video.footage,
        )


def _search_frame(finder: Finder | None, least: float, job: Job) -> tuple[Float32s, Floats, dict[int, Crop]]:
    """The frame's `thumbnail`, the rows of `Finder.search` in the frame's own pixels, and their crops by row.

    Only rows that score at least `least` get a crop.
    """
    if finder is None:
        return thumbnail(job.frame.bgr((64, 48))), np.zeros((0, 6)), {}
    image, (scale, shift) = job.frame.shown(), np.tile(job.frame.shown_to_frame(), 2)

    def shown(boxes: Any) -> Any:
        if boxes is None or not len(boxes):
            return boxes
        parts = clip(whole_pixels((boxes - shift) / scale), job.frame.shown_size)
        return parts[areas(parts) > 0].astype(np.int64)

    rows, crops = finder.search(image, job.span, Changed(*map(shown, job.changed))), {}
    if len(rows):
        wanted = (rows[:, 4] >= least) & (rows[:, 5] < _TURN * len(finder.kinds)) & are_boxes(rows[:, :4])
        crops = {row: finder.crop(image, rows[row]) for row in np.flatnonzero(wanted).tolist()}
    rows[:, :4] = rows[:, :4] * scale + shift
    return thumbnail(image), rows, crops


def detector_threads() -> int:
    """How many frames to detect at once. That keeps the cores busier than one frame on all of them."""
    return min(usable_cores(), _MOST_THREADS)


def is_panorama(image: Image) -> bool:
    """Whether a picture may wrap round: it is 2:1, or wide and its last column continues its first."""
    height, width = image.shape[:2]
    if width < max(1.7 * height, 12):
        return False
    seam, left, right = (cv2.norm(image[:, a], image[:, b], cv2.NORM_L1) for a, b in ((0, -1), (0, 4), (-1, -5)))
    return abs(width - 2 * height) <= 2 or seam < min(left, right)


def _kinds(hide: str | Iterable[str] | None) -> list[str]:
    names = [] if hide is None else [name.lower() for name in listed(hide)]
    for name in names:
        if name not in KINDS:
            raise unknown("thing to hide", name, KINDS)
    return [kind for kind in KINDS if kind in names]


def _tiled(detector: Detector, tile: int | None) -> Detector:
    if tile is None:
        return detector
    tile = check("tile", tile, Annotated[int, 64, 10**6, "pixels"])
    return Tiled(
        detector=lambda image: full_rows(detector(image)),
        tile=tile,
        seam=tile // 6,
        step=2.5,
        coarsest=tile,
        nms_iou=0.5,
    )
