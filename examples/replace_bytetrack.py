"""Replace a ByteTrack whose `update` takes x1, y1, x2, y2, score and returns x1, y1, x2, y2, id, as pyxtrackers' does.

Change ``BYTETracker(frame_rate=30)`` to ``ByteTrack(frame_rate=30)``. Drop "bytetrack" below for the default tracker.
"""

import numpy as np

import trackline


class ByteTrack:
    def __init__(self, frame_rate=30):
        self.tracker = trackline.Tracker("bytetrack", fps=frame_rate)

    def update(self, detections):
        self.tracker.update(detections)  # this returns an id for each input row, which is often all you need
        tracks = self.tracker.tracks
        return np.column_stack([tracks.box, tracks.id])[(tracks.id > 0) & ~tracks.predicted]
