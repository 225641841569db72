"""Give supervision's detections their ids, then draw them with its annotators."""

import supervision as sv

import trackline


def annotate(frames, fps=30):
    """Yield a labelled picture and the tracked detections for each (image, `sv.Detections`)."""
    tracker, boxes, labels = trackline.Tracker(fps=fps), sv.BoxAnnotator(), sv.LabelAnnotator()
    for image, detections in frames:
        tracked = tracker.update_with_detections(detections)
        picture = boxes.annotate(image.copy(), tracked)
        yield labels.annotate(picture, tracked, [f"#{id}" for id in tracked.tracker_id]), tracked
