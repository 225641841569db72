"""What a detector found in one picture, whatever form it returned it in, and the names of its classes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trackline import rle
from trackline.errors import InputError
from trackline.io.inputs import FrameReader, six_columns
from trackline.types import Floats, Image, Size

Detector = Callable[[Image], Any]
"""From an upright BGR image to (N, 6) x1, y1, x2, y2, score, class, or anything else that `Tracker.update` takes.

Optional attributes: `class_names`; `thread_safe`; `with_payloads`, a method that returns `FrameDetections`; and
`reduced_size`, a method that gives the size to which it would shrink a picture of a given size.
"""
Names = tuple[str, ...]
MAX_CLASSES = 100_000

COCO_NAMES = tuple(
    name.replace("_", " ")
    for name in """
    person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign parking_meter bench
    bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag tie suitcase frisbee skis
    snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard tennis_racket bottle wine_glass cup fork
    knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair couch potted_plant bed
    dining_table toilet tv laptop mouse remote keyboard cell_phone microwave oven toaster sink refrigerator book clock
    vase scissors teddy_bear hair_drier toothbrush
    """.split()  # noqa: SIM905
)
"""The 80 classes, numbered from 0 as YOLO models number them."""

_UNUSED_IDS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_BY_ID = dict(zip((number for number in range(91) if number not in _UNUSED_IDS), COCO_NAMES))
COCO_NAMES_BY_ID = tuple(_BY_ID.get(number, str(number)) for number in range(91))
"""The same classes under the data set's own 91 ids, as DETR and torchvision number them."""


@dataclass(frozen=True)
class FrameDetections:
    """The detections of one frame."""

    rows: Floats = field(default_factory=lambda: np.zeros((0, 6)))
    """(N, 6) x1, y1, x2, y2, score, class."""
    points: bool = False
    """Whether the detector gave points, which are boxes with no extent."""
    extra: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The payloads (keypoints, masks or oriented boxes), a row for each detection, named as in `Detections.extra`."""
    image: Image | None = None
    """The BGR picture that the detector saw. It is `Frame.shown`, whose size may differ from the frame's."""
    class_names: Names = ()

    def take(self, rows: NDArray[Any]) -> Self:
        """The detections picked by an index array or mask."""
        return replace(self, rows=self.rows[rows], extra={name: column[rows] for name, column in self.extra.items()})

    def transformed(self, scale: NDArray[Any], shift: NDArray[Any], size: Size) -> Self:
        """The detections in a picture of `size`, in which each point (x, y) lies at ``point * scale + shift``."""
        rows, extra = self.rows.copy(), dict(self.extra)
        rows[:, :4] = rows[:, :4] * np.tile(scale, 2) + np.tile(shift, 2)
        if "keypoints" in extra:
            extra["keypoints"] = extra["keypoints"] * np.append(scale, 1) + np.append(shift, 0)
        if "obb" in extra:
            # Unequal scales make a parallelogram. This rectangle has its centre, its area and its first side.
            centre, width, height, angle = extra["obb"][:, :2], *extra["obb"][:, 2:].T
            x, y = scale[0] * np.cos(angle), scale[1] * np.sin(angle)
            stretch = np.hypot(x, y)
            sides = width * stretch, height * np.prod(scale) / stretch
            extra["obb"] = np.column_stack([centre * scale + shift, *sides, np.arctan2(y, x)])
        if "mask" in extra and (extra["mask_size"] != size[::-1]).any():
            masks = map(rle.decode, extra["mask"], extra["mask_size"])
            extra["mask"] = rle.encode(_warped(mask, scale, shift, size) for mask in masks)
            extra["mask_size"] = np.tile(size[::-1], (len(rows), 1))
        return replace(self, rows=rows, extra=extra)


def run_detector(detector: Detector, image: Image, reader: FrameReader, **options: Any) -> FrameDetections:
    """Call any detector on a BGR image, and read its result with its payloads. Keep one `reader` for a sequence."""
    result = getattr(detector, "with_payloads", detector)(image, **options)
    if isinstance(result, FrameDetections):
        return result
    rows, points, extra = reader.read(result)
    single = result[0] if isinstance(result, list) and result else result
    return FrameDetections(six_columns(rows), points, extra, None, names_of(single) or tuple(reader.class_names))


def join_payloads(parts: list[dict[str, NDArray[Any]]], counts: list[int]) -> dict[str, NDArray[Any]]:
    """The `extra` of successive frames, with `counts` rows each, as one. Rows that lack a payload get a blank."""
    joined = {}
    for name, model in {name: column for part in parts for name, column in part.items()}.items():
        blank = {"f": np.nan, "O": ""}.get(model.dtype.kind, 0)
        joined[name] = np.concatenate(
            [
                part[name] if name in part else np.full((count, *model.shape[1:]), blank, model.dtype)
                for part, count in zip(parts, counts)
            ]
        )
    return joined


def _warped(mask: NDArray[Any], scale: NDArray[Any], shift: NDArray[Any], size: Size) -> NDArray[Any]:
    """The mask scaled and shifted to `size`, by nearest-neighbour sampling."""
    x, y = (np.floor((np.arange(size[k]) + 0.5 - shift[k]) / scale[k]).astype(np.int64) for k in (0, 1))
    return np.asarray(np.pad(mask, 1)[np.ix_(y.clip(-1, mask.shape[0]) + 1, x.clip(-1, mask.shape[1]) + 1)])


def coco_names(count: int) -> tuple[str, ...]:
    """COCO's names if a model has as many classes as COCO, else none."""
    return {len(COCO_NAMES): COCO_NAMES, len(COCO_NAMES_BY_ID): COCO_NAMES_BY_ID}.get(count, ())


def names_of(model: Any) -> Names:
    """The `class_names` of a detector; else the `names` of an Ultralytics model or result; else none."""
    names = getattr(model, "class_names", None)
    if names is None and not isinstance(names := getattr(model, "names", None), Mapping):
        return ()
    return names_in_order(names) if isinstance(names, Mapping) else tuple(names)


def names_in_order(names: Mapping[Any, Any]) -> Names:
    """A mapping from class number to name, as a tuple. A number with no name is called by its digits."""
    by_number = {int(number): str(name) for number, name in names.items()}
    if max(by_number, default=0) >= MAX_CLASSES:
        raise InputError(f"class {max(by_number)} is past the limit of {MAX_CLASSES} classes: renumber the classes")
    return tuple(by_number.get(number, str(number)) for number in range(max(by_number, default=-1) + 1))
