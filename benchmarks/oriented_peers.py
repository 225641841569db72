"""Run by `benchmarks.shapes` in the peers' Python: ``oriented_peers.py NAME IN.npy OUT.npy`` prints seconds."""

import sys
import time

import numpy as np

_NO_IMAGES = {"use_cmc": False, "use_embeddings": False}
TRACKERS = {
    "bytetrack": {},
    "ocsort": {},
    "sfsort": {"frame_width": 1000, "frame_height": 1000},
    "botsort": _NO_IMAGES,
    "boosttrack": _NO_IMAGES,
    "occluboost": _NO_IMAGES,
    "hybridsort": {"cmc_method": None, "use_embeddings": False},
    "deepocsort": {"cmc_off": True, "use_embeddings": False},
}

if __name__ == "__main__":
    import boxmot
    from boxmot.trackers.specs import TrackerSpec

    name, detections = sys.argv[1], np.load(sys.argv[2])  # frame, cx, cy, w, h, angle, score
    tracker = boxmot.create_tracker(TrackerSpec(name, geometry="obb", options=tuple(sorted(TRACKERS[name].items()))))
    seconds, found = [], []
    for frame in np.unique(detections[:, 0]):
        rows = np.pad(detections[detections[:, 0] == frame, 1:], ((0, 0), (0, 1))).astype(np.float32)
        start = time.thread_time()
        tracks = tracker.update(rows)
        seconds.append(time.thread_time() - start)
        found += [(frame, *track[:6], *rows[int(track[-1]), :5]) for track in np.asarray(tracks)]
    np.save(sys.argv[3], np.reshape(found, (-1, 12)))  # frame, the tracker's box, id, the detection's box
    print(np.median(seconds))
