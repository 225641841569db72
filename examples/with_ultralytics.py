"""Track an Ultralytics model's results: ``python with_ultralytics.py MODEL VIDEO``."""

import sys

from ultralytics import YOLO

import trackline


def follow(results, fps=30):
    """Yield each frame's objects as (id, class name, box)."""
    tracker = trackline.Tracker(fps=fps)
    for result in results:
        rows = zip(tracker.update(result).tolist(), result.boxes.cls.tolist(), result.boxes.xyxy.tolist())
        yield [(id, result.names[int(label)], box) for id, label, box in rows if id > 0]


if __name__ == "__main__":
    # Low-scoring boxes keep a track alive through occlusions, so ask for them too.
    for objects in follow(YOLO(sys.argv[1]).predict(sys.argv[2], conf=0.1, stream=True, verbose=False)):
        print(objects)
