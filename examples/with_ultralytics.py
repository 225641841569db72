"""Make an Ultralytics model's own ``track`` use trackline: ``python with_ultralytics.py MODEL VIDEO``.

It works for models that detect, segment, or find poses or oriented boxes.
"""

import sys

from ultralytics import YOLO

import trackline


def follow(model, source):
    """Yield each frame's objects as (id, class name)."""
    trackline.attach(model)
    for result in model.track(source, stream=True, persist=True, verbose=False):
        found = result.obb if result.boxes is None else result.boxes
        yield [(int(id), result.names[int(label)]) for id, label in zip(found.id, found.cls)]


if __name__ == "__main__":
    for objects in follow(YOLO(sys.argv[1]), sys.argv[2]):
        print(objects)
