"""Class names: COCO's, and those that a model states."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from trackline.errors import InputError

if TYPE_CHECKING:
    from trackline.detect.neural.network import Network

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


def coco_names(count: int) -> tuple[str, ...]:
    """COCO's names if a model has as many classes as COCO, else none."""
    return {len(COCO_NAMES): COCO_NAMES, len(COCO_NAMES_BY_ID): COCO_NAMES_BY_ID}.get(count, ())


def stated_names(network: Network) -> Names:
    """Names from the model's `names` metadata (Ultralytics), or from the ``config.json`` beside it (Transformers)."""
    is_detr = "pred_boxes" in network.output_shapes and "names" not in network.metadata
    names = network.config("config.json").get("id2label", ()) if is_detr else ()
    try:
        if "names" in network.metadata:
            names = ast.literal_eval(network.metadata["names"])
        return names_in_order(names if isinstance(names, dict) else dict(enumerate(names)))
    except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError) as error:
        source = f"the metadata of {network.path}" if not is_detr else network.path.with_name("config.json")
        raise InputError(f"cannot read the class names in {source}: write them as {{0: 'name', ...}}") from error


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
