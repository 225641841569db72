"""The per-coordinate filters against the papers' full matrices."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackline import Tracker


def centred(box):
    return np.array([(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]])


class Sort:
    moving = [1, 1, 1, 0]
    measure = staticmethod(lambda x, y, w, h: np.array([x, y, w * h, w / h]))
    size = staticmethod(lambda area, aspect: (np.sqrt(area * aspect), np.sqrt(area / aspect)))
    start = staticmethod(lambda w, h: [10] * 4 + [1e4] * 3 + [0])
    process = staticmethod(lambda w, h: [1, 1, 1, 1, 1e-2, 1e-2, 1e-4, 0])
    noise = staticmethod(lambda w, h: [1, 1, 10, 10])
    frozen = []


class Byte:
    moving = [1] * 4
    measure = staticmethod(lambda x, y, w, h: np.array([x, y, w / h, h]))
    size = staticmethod(lambda aspect, h: (aspect * h, h))
    start = staticmethod(lambda w, h: np.square([h / 10, h / 10, 1e-2, h / 10, h / 16, h / 16, 1e-5, h / 16]))
    process = staticmethod(lambda w, h: np.square([h / 20, h / 20, 1e-2, h / 20, h / 160, h / 160, 1e-5, h / 160]))
    noise = staticmethod(lambda w, h: np.square([h / 20, h / 20, 0.1, h / 20]))
    frozen = [7]


class Bot:
    moving = [1] * 4
    measure = staticmethod(lambda *box: np.array(box))
    size = staticmethod(lambda w, h: (w, h))
    start = staticmethod(lambda w, h: np.square([*[w / 10, h / 10] * 2, *[w / 16, h / 16] * 2]))
    process = staticmethod(lambda w, h: np.square([*[w / 20, h / 20] * 2, *[w / 160, h / 160] * 2]))
    noise = staticmethod(lambda w, h: np.square([w / 20, h / 20] * 2))
    frozen = [6, 7]


def plain_filter(model, boxes, camera=None):
    """The centred box after each frame, from an 8 x 8 Kalman filter. `None` is a miss."""
    step, observe = np.eye(8), np.eye(4, 8)
    step[:4, 4:] = np.diag(model.moving)
    x, p = np.append(model.measure(*centred(boxes[0])), [0] * 4), np.diag(model.start(*centred(boxes[0])[2:]))
    for before, box in pairwise(boxes):
        if before is None:
            x[model.frozen] = 0
        x, p = step @ x, step @ p @ step.T + np.diag(model.process(*model.size(*x[2:4])))
        if camera is not None:
            warp = np.kron(np.eye(4), camera[:, :2])
            x, p = warp @ x + np.append(camera[:, 2], [0] * 6), warp @ p @ warp.T
        if box is not None:
            spread = observe @ p @ observe.T + np.diag(model.noise(*model.size(*x[2:4])))
            gain = p @ observe.T @ np.linalg.inv(spread)
            x, p = x + gain @ (model.measure(*centred(box)) - x[:4]), p - gain @ spread @ gain.T
        yield [*x[:2], *model.size(*x[2:4])]


def path(seed):
    rng = np.random.default_rng(seed)
    boxes = [100, 100, 180, 260] + np.arange(25)[:, None] * [3, 1, 3.5, 2] + rng.normal(0, 1.5, (25, 4))
    return [None if k in (9, 10, 17) else box for k, box in enumerate(boxes)]


def tracked(preset, boxes, **options):
    tracker = Tracker(preset, retention_frames=5)
    for box in boxes:
        tracker.update([] if box is None else [box], **options)
        yield centred(tracker.tracks.box[0])


@pytest.mark.parametrize(("preset", "model"), [("sort", Sort), ("bytetrack", Byte), ("botsort", Bot)])
@given(st.integers(0, 2**32))
def test_each_filter_equals_the_matrix_kalman_filter(preset, model, seed):
    assert np.allclose(list(tracked(preset, path(seed)))[1:], list(plain_filter(model, path(seed))), rtol=1e-10)


def test_a_pan_and_zoom_warps_the_filter_as_botsort_does():
    camera = np.array([[1.01, 0, -2], [0, 1.01, -1]])
    ours = list(tracked("botsort", path(0), camera_motion=camera))[1:]
    assert np.allclose(ours, list(plain_filter(Bot, path(0), camera)), rtol=1e-10)


def test_ocsort_ends_a_gap_as_if_it_had_seen_the_straight_line():
    boxes = path(1)[:12]
    filled = [*boxes[:9], *np.linspace(boxes[8], boxes[11], 4)[1:]]
    assert np.allclose(list(tracked("ocsort", boxes))[-1], list(plain_filter(Sort, filled))[-1], rtol=1e-10)


@pytest.mark.parametrize("fps", [10, 30])
def test_the_adaptive_filter_predicts_an_accelerating_object_twice_as_well(fps):
    rng, errors = np.random.default_rng(0), {}
    true = [0, 0, 150, 90] + 100 * (np.arange(1.5 * fps + 5)[:, None] / fps) ** 2 * [1, 0, 1, 0]
    seen = true[:-5] + rng.normal(0, 0.5, true[:-5].shape)
    for motion in ("kalman", "adaptive"):
        tracker = Tracker("botsort", motion=motion, fps=fps)
        for rows in [*seen[:, None], *[[]] * 5]:
            tracker.update(rows)
        errors[motion] = np.abs(tracker.tracks.box[0] - true[-1]).mean()
    assert errors["adaptive"] < errors["kalman"] / 2
