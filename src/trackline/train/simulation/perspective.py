"""Simulated ground truth: crowds, streets and team sports, in perspective."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from trackline.tables import Footage, Tracks
from trackline.train.simulation.noise import glide, log_uniform, unit, wander
from trackline.types import Bools, Floats, Ints

_WIDTH, _HEIGHT = 1600, 900
PICTURE = np.array([_WIDTH, _HEIGHT], float)
"""The size of every simulated picture, in pixels."""


@dataclass(frozen=True)
class Camera:
    """A level pinhole camera over flat ground. Lengths are metres; the arrays have a value per frame."""

    focal: float
    height: float
    horizon: Floats
    place: Floats
    yaw: Floats


def crowd(rng: Generator) -> Tracks:
    """People who walk, alone or together, or stand, seen from a fixed or a carried camera."""
    fps = float(rng.choice([7, 10, 14, 25, 30, 30, 30]))
    length, high = int(fps * rng.uniform(8, 16)), rng.random() < 0.35
    carried = not high and rng.random() < 0.6
    speed = rng.uniform(0.5, 1.6) if carried else 0.0
    camera = _camera(rng, length, fps, rng.uniform(6, 14) if high else rng.uniform(0.9, 2.4), speed, carried)
    near, far = (2.2 * camera.height, 5.5 * camera.height) if high else (3.0, rng.uniform(10, 35))
    count = int(log_uniform(rng, 15, 110) if high else log_uniform(rng, 6, 60))
    return _seen(rng, camera, fps, _walkers(rng, camera, fps, count, near, far), clipped=rng.random() < 0.4)


def street(rng: Generator) -> Tracks:
    """Parked, leading, oncoming and crossing cars, or people, or both, seen from a car."""
    fps = float(rng.choice([5, 5, 10, 10, 10, 15, 25]))
    length, (cars, people) = int(fps * rng.uniform(14, 28)), rng.choice([(1, 0), (0, 1), (1, 1)], p=[0.45, 0.25, 0.3])
    speed = rng.choice([0.0, rng.uniform(2, 8), rng.uniform(5, 18)], p=[0.2, 0.4, 0.4]) * (1.0 if cars else 0.5)
    camera = _camera(rng, length, fps, rng.uniform(1.3, 2.2), speed, shaken=False)
    count = int(log_uniform(rng, 8, 30) + speed * length / fps * rng.uniform(0.03, 0.35))
    groups = [_cars(rng, camera, fps, count, speed)] if cars else []
    groups += [_walkers(rng, camera, fps, count // (1 + cars), 5, 35)] if people else []
    bodies = tuple(np.concatenate(parts, axis=1) for parts in zip(*groups))
    return _seen(rng, camera, fps, bodies, clipped=True, classes=np.where(bodies[3][0] > 1, 0, 2))


def pitch(rng: Generator) -> Tracks:
    """Players who sprint, turn and mark each other, with a camera that pans to follow the play."""
    fps, count = float(rng.choice([25, 25, 30, 50])), 2 * int(rng.integers(2, 12))
    shape = length, _ = int(fps * rng.uniform(14, 25)), count
    spread, seconds = np.sqrt(count) * rng.uniform(0.7, 2.6), log_uniform(rng, 1, 3)
    play = glide(rng, (length, 1, 2), 3 * fps) * [rng.uniform(1, 9), 1.5]
    own = rng.normal(0, spread * 0.7, (count, 2)) + glide(rng, (*shape, 2), seconds * fps) * seconds * rng.uniform(
        0.7, 1.8
    )
    marking = np.flatnonzero(rng.random(count // 2) < rng.uniform(0.2, 0.9)) * 2
    own[:, marking] = own[:, marking + 1] + glide(rng, (length, len(marking), 2), fps) * rng.uniform(0.7, 1.6)
    distance = spread * rng.uniform(3, 5) + 8
    ground = play + own * [1, 0.7] + [0, distance]
    focal, height = _WIDTH * distance / (spread * rng.uniform(2, 5) + 3), distance * rng.uniform(0.15, 0.4)
    yaw = (play[:, 0, 0] + glide(rng, (length,), 1.5 * fps)) / distance * (rng.random() < 0.8)
    horizon = _HEIGHT * 0.6 - focal * (height + 0.15 * glide(rng, (length,), fps)) / distance
    camera = Camera(focal, height, horizon, np.zeros((length, 2)), yaw)
    running = np.minimum(np.linalg.norm(np.gradient(ground, axis=0), axis=-1) * fps / 3, 1)
    stride = np.abs(np.sin(np.arange(length)[:, None] / fps * rng.uniform(7, 10, count) + rng.uniform(0, 3, count)))
    width = rng.normal(0.62, 0.05, count) * np.exp(0.2 * glide(rng, shape, 0.15 * fps) + 0.45 * stride * running)
    tall = rng.normal(1.8, 0.08, count) * np.exp(0.05 * glide(rng, shape, 0.25 * fps) - 0.06 * stride * running)
    return _seen(
        rng, camera, fps, (ground, yaw[:, None] + np.zeros(shape), width, np.full(shape, 0.05), tall), clipped=True
    )


def visible_boxes(
    whole: Floats, present: Bools, share: Floats, fps: float, *, clipped: bool, classes: Ints | None = None
) -> Tracks:
    """The rows of (frames, objects) arrays that are in the picture. `score` is the share of an object that shows.

    `whole` holds the uncut boxes, and `share` what scenery leaves visible of each.
    """
    inside = np.clip(whole, 0, [_WIDTH, _HEIGHT] * 2)
    framed = np.prod(inside[..., 2:] - inside[..., :2], -1) / np.prod(whole[..., 2:] - whole[..., :2], -1)
    frame, number = rows = np.nonzero(present & (framed > 0.12))
    return Tracks.of(
        frame + 1,
        (inside if clipped else whole)[rows],
        id=number + 1,
        score=share[rows] * np.sqrt(framed[rows]),
        class_id=np.zeros_like(number) if classes is None else classes[number],
        footage=Footage(fps=fps, length=len(whole), size=(_WIDTH, _HEIGHT)),
    )


def _camera(rng: Generator, length: int, fps: float, height: float, speed: float, shaken: bool) -> Camera:
    focal, shape = _WIDTH * rng.uniform(0.55, 1.1), (length,)
    smooth = wander(rng, shape, 2 * fps)
    bends = np.convolve(np.sign(smooth) * np.maximum(np.abs(smooth) - 1, 0), np.ones(int(fps)) / fps, "same")
    yaw = np.cumsum(bends * rng.uniform(0, 0.6) * (speed > 0)) / fps
    pace = speed * np.clip(1 + 0.25 * wander(rng, shape, 6 * fps), 0, None)
    shake = log_uniform(rng, 0.002, 0.02) if shaken else log_uniform(rng, 0.001, 0.004) * (speed > 0)
    tremble = shake * np.column_stack([np.convolve(wander(rng, shape, fps / 2), [0.3, 0.4, 0.3], "same") for _ in "xy"])
    horizon = _HEIGHT * rng.uniform(0.35, 0.55) if height < 3 else -focal * rng.uniform(0, 0.12)
    place = np.cumsum(unit(yaw) * pace[:, None], 0) / fps
    return Camera(focal, height, horizon + focal * tremble[:, 1] * 0.6, place, yaw + tremble[:, 0])


def _placed(camera: Camera, when: Ints, side: Floats, ahead: Floats, velocity: Floats, fps: float) -> Floats:
    """Ground paths that are so far beside and ahead of the camera at their own frame `when`."""
    path, yaw = np.cumsum(velocity, 0) / fps, camera.yaw[when]
    anchor = camera.place[when] + unit(yaw) * ahead[:, None] + unit(yaw + np.pi / 2) * side[:, None]
    placed: Floats = path - path[when, np.arange(len(when))] + anchor
    return placed


def _walkers(rng: Generator, camera: Camera, fps: float, count: int, near: float, far: float) -> tuple[Floats, ...]:
    length = len(camera.yaw)
    shape, when = (length, count), rng.integers(length, size=count)
    ahead = rng.uniform(near, far, count)
    side = rng.uniform(-0.55, 0.55, count) * np.minimum(ahead * _WIDTH / camera.focal, rng.uniform(10, 40))
    heading = rng.choice([0, rng.uniform(0, np.pi), np.pi / 2]) + np.pi * rng.integers(2, size=count)
    heading = heading + rng.normal(0, log_uniform(rng, 0.1, 1.5), count) + 0.25 * wander(rng, shape, 4 * fps)
    pace = rng.normal(1.25, 0.25, count) * (rng.random(count) > rng.uniform(0.05, 0.45))
    pace = pace * np.clip(1 + 0.2 * wander(rng, shape, 3 * fps), 0, None) * rng.uniform(0.6, 1.1)
    ground = _placed(camera, when, side, ahead, unit(heading) * pace[..., None], fps)
    for friend in np.flatnonzero(rng.random(count - 1) < 0.3) + 1:
        heading[:, friend], pace[:, friend] = heading[:, friend - 1], pace[:, friend - 1]
        beside = unit(heading[0, friend] + np.pi / 2 + rng.normal(0, 0.5)) * rng.uniform(0.55, 0.9)
        ground[:, friend] = ground[:, friend - 1] + beside + 0.03 * wander(rng, (length, 2), 3 * fps)
    stride = np.abs(np.sin(np.cumsum(pace, 0) / fps * 4.5 + rng.uniform(0, np.pi, count))) * np.minimum(pace, 1)
    sideways = np.abs(np.sin(heading - camera.yaw[:, None]))
    width = rng.normal(0.56, 0.06, count) * (1 + rng.uniform(0, 0.7) * stride * sideways)
    tall = rng.normal(1.72, 0.11, count) * (1 - 0.015 * stride)
    return ground, camera.yaw[:, None] + np.zeros(shape), width, np.full(shape, 0.05), tall


def _cars(rng: Generator, camera: Camera, fps: float, count: int, speed: float) -> tuple[Floats, ...]:
    length = len(camera.yaw)
    shape, when = (length, count), rng.integers(length, size=count)
    role = rng.choice(4, count, p=rng.dirichlet([2, 1, 1, 0.5]))  # parked, leading, oncoming, crossing
    side = np.choose(role, [rng.choice([-7, -4, 3.2], count), rng.choice([-3.3, 0, 3.3], count), -4.5, 0.0])
    side = side + rng.normal(0, 0.3, count)
    heading = camera.yaw[when] + np.choose(role, [0.0, 0.0, np.pi, rng.choice([-1.57, 1.57], count)])
    heading = heading + (role > 0) * np.cumsum(0.05 * wander(rng, shape, 3 * fps), 0) / fps
    pace = np.choose(role, [0.0, speed + rng.normal(1, 2, count), rng.uniform(5, 15, count), rng.uniform(3, 12, count)])
    velocity = unit(heading) * (pace * np.clip(1 + 0.12 * wander(rng, shape, 5 * fps), 0, None))[..., None]
    ground = _placed(camera, when, side, rng.uniform(8, 55, count), velocity, fps)
    scale = np.broadcast_to(rng.normal(1, 0.07, count), shape)
    return ground, heading, 1.7 * scale, 4.1 * scale, 1.5 * scale


def _seen(
    rng: Generator,
    camera: Camera,
    fps: float,
    bodies: tuple[Floats, ...],
    *,
    clipped: bool,
    classes: Ints | None = None,
) -> Tracks:
    """Project upright cuboids: their ground paths, headings, widths, lengths and heights."""
    ground, heading, width, long, tall = bodies
    along, across = unit(heading) * long[..., None] / 2, unit(heading + np.pi / 2) * width[..., None] / 2
    corners = (
        ground - camera.place[:, None] + np.array([along + across, along - across, across - along, -along - across])
    )
    depth = (corners * unit(camera.yaw)[:, None]).sum(-1)
    scale = camera.focal / np.maximum(depth, 0.3)
    x = _WIDTH / 2 + scale * (corners * unit(camera.yaw + np.pi / 2)[:, None]).sum(-1)
    foot = camera.horizon[:, None] + scale * camera.height
    whole = np.stack([x.min(0), (foot - scale * tall).min(0), x.max(0), foot.max(0)], axis=-1)
    present = (depth.min(0) > 1) & (whole[..., 3] - whole[..., 1] > rng.uniform(14, 35))
    share, (length, count) = np.ones(present.shape), present.shape
    doors = rng.random(count) < rng.uniform(-0.3, 0.6) * bool(camera.place.any() or camera.height < 3 or count > 25)
    present &= ~doors | ((np.arange(length)[:, None] > rng.integers(length, size=count)) ^ (rng.random(count) < 0.5))
    for _ in range(rng.poisson(0.8)):  # a pole or a parked van in front
        left = rng.uniform(0, _WIDTH) - camera.focal * camera.yaw[:, None]
        hidden = np.minimum(whole[..., 2], left + log_uniform(rng, 20, 200)) - np.maximum(whole[..., 0], left)
        behind = depth.min(0) > rng.uniform(3, 20)
        share = share * (1 - behind * np.clip(hidden / (whole[..., 2] - whole[..., 0]), 0, 1))
    return visible_boxes(whole, present, share, fps, clipped=clipped, classes=classes)
