"""Tracks written out by hand."""

import numpy as np

from trackline.tables import Footage, Tracks


def scene(paths, *, fps=10, side=10, size=None, source=None):
    """Square boxes from ``{id: {frame: (x, y)}}``, or from a list of centres that starts at frame 1."""
    rows = [
        (frame, id, *centre)
        for id, path in paths.items()
        for frame, centre in (path.items() if isinstance(path, dict) else enumerate(path, 1))
    ]
    table = np.array(sorted(rows), np.float64).reshape(-1, 4)
    boxes = np.hstack([table[:, 2:] - side / 2, table[:, 2:] + side / 2]) if side else table[:, 2:]
    sources = [(source or {}).get((id, frame), 0) for frame, id in table[:, :2].tolist()]
    return Tracks.of(table[:, 0], boxes, id=table[:, 1], source=sources, footage=Footage(fps=fps, size=size))


def straight(frames, start, step):
    """A path at `start` in frame 1 that moves by `step` a frame."""
    return {frame: tuple(np.add(start, np.multiply(step, frame - 1))) for frame in frames}
