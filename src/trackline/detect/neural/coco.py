"""COCO's class names, for models that carry none."""

NAMES = tuple(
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
_BY_ID = dict(zip((number for number in range(91) if number not in _UNUSED_IDS), NAMES))
NAMES_BY_ID = tuple(_BY_ID.get(number, str(number)) for number in range(91))
"""The same classes under the data set's own 91 ids, as DETR and torchvision number them."""


def names_for(count: int) -> tuple[str, ...]:
    """COCO's names if a model has as many classes as COCO, else none."""
    return {len(NAMES): NAMES, len(NAMES_BY_ID): NAMES_BY_ID}.get(count, ())
