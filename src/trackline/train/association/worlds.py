"""Simulated ground truth: crowds and streets in perspective, and insects and fast objects from above."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from trackline.tables import Footage, Tracks
from trackline.types import Bools, Floats, Ints

_WIDTH, _HEIGHT = 1600, 900


@dataclass(frozen=True)
class Camera:
    """A level pinhole camera over flat ground. Lengths are metres; the arrays have a value per frame."""

    focal: float
    height: float
    horizon: Floats
    place: Floats
    yaw: Floats


def wander(rng: Generator, shape: tuple[int, ...], frames: float) -> Floats:
    """Gaussian noise of unit variance along the first axis, which forgets its past over so many frames."""
    keep, noise = np.exp(-1 / frames), rng.standard_normal(shape)
    noise[1:] *= np.sqrt(1 - keep * keep)
    lag = 1
    while lag < len(noise) and keep**lag > 1e-3:  # the recursion x[t] += keep x[t - 1], by doubling
        noise[lag:] += keep**lag * noise[:-lag]
        lag *= 2
    return noise


def between(rng: Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def crowd(rng: Generator, people: int | None = None) -> Tracks:
    """People who walk, alone or together, or stand, seen from a fixed or a carried camera."""
    fps = float(rng.choice([7, 10, 14, 25, 30, 30, 30]))
    length, high = int(fps * rng.uniform(8, 14)), people is not None or rng.random() < 0.35
    carried = not high and rng.random() < 0.6
    speed = rng.uniform(0.5, 1.6) if carried else 0.0
    camera = _camera(rng, length, fps, rng.uniform(6, 14) if high else rng.uniform(0.9, 2.4), speed, carried)
    near, far = (2.2 * camera.height, 5.5 * camera.height) if high else (3.0, rng.uniform(10, 35))
    count = people or int(between(rng, 15, 110) if high else between(rng, 6, 60))
    return _seen(rng, camera, fps, _walkers(rng, camera, fps, count, near, far), clipped=rng.random() < 0.4)


def street(rng: Generator) -> Tracks:
    """Parked, leading, oncoming and crossing cars, or people, seen from a car."""
    fps = float(rng.choice([10, 10, 10, 15, 25]))
    length, cars = int(fps * rng.uniform(12, 22)), rng.random() < 0.65
    speed = rng.choice([0.0, rng.uniform(2, 8), rng.uniform(5, 16)]) * (1.0 if cars else 0.5)
    camera = _camera(rng, length, fps, rng.uniform(1.3, 2.2), speed, shaken=False)
    count = int(between(rng, 8, 30) + speed * length / fps * rng.uniform(0.03, 0.25))
    group = _cars(rng, camera, fps, count, speed) if cars else _walkers(rng, camera, fps, count, 5, 35)
    return _seen(rng, camera, fps, group, clipped=True)


def insects(rng: Generator) -> Tracks:
    """Animals that run, turn and rest in a closed arena, seen from above."""
    size, shape = between(rng, 8, 50), (200, int(between(rng, 2, 25)))
    turns = rng.normal(0, 1.2, shape) * (rng.random(shape) < between(rng, 0.003, 0.06))
    heading = rng.uniform(0, 7, shape[1]) + np.cumsum(turns + between(rng, 0.003, 0.12) * wander(rng, shape, 8), 0)
    pace = size * between(rng, 0.03, 0.8) * np.clip(0.8 + wander(rng, shape, between(rng, 5, 60)), 0, None)
    room = np.minimum(size * np.sqrt(shape[1]) * between(rng, 3, 20), [_WIDTH, _HEIGHT])
    centre = rng.uniform(0, room, (shape[1], 2)) + np.cumsum(_unit(heading) * pace[..., None], 0)
    return _from_above(rng, np.abs((centre + room) % (2 * room) - room), heading, size, np.ones(shape, bool))


def flights(rng: Generator) -> Tracks:
    """Small objects that cross the picture quickly, often by more than their size in a frame."""
    size, shape = between(rng, 5, 20), (400, int(between(rng, 40, 200)))
    heading = rng.uniform(0, 7, shape[1]) + np.cumsum(between(rng, 0.001, 0.04) * wander(rng, shape, 20), 0)
    pace = size * between(rng, 0.5, 3.5) * rng.uniform(0.5, 1.1, (shape[1], 1))
    path, middle = np.cumsum(_unit(heading) * pace, 0), rng.integers(shape[0], size=shape[1])
    centre = path - path[middle, np.arange(shape[1])] + rng.uniform(0, [_WIDTH, _HEIGHT], (shape[1], 2))
    alive = np.abs(np.arange(shape[0])[:, None] - middle) < rng.integers(5, 25, shape[1])
    return _from_above(rng, centre, heading, size, alive & ((centre > 0) & (centre < [_WIDTH, _HEIGHT])).all(-1))


WORLDS = (*[crowd] * 7, *[street] * 5, insects, flights)


def _from_above(rng: Generator, centre: Floats, heading: Floats, size: float, present: Bools) -> Tracks:
    """Boxes round slender or round bodies; or equal squares, as the tracker makes of points."""
    extent = np.full(centre.shape, size)
    if rng.random() < 0.65:
        body, slender = np.abs(_unit(heading)), 1.0 if rng.random() < 0.5 else rng.uniform(0.25, 0.8)
        extent *= np.hypot(body, slender * body[..., ::-1]) * rng.normal(1, rng.uniform(0, 0.12), (centre.shape[1], 1))
    boxes = np.concatenate([centre - extent / 2, centre + extent / 2], axis=2)
    return _table(boxes, present, np.ones(present.shape), float(rng.choice([10, 25, 30, 30, 60])))


def _unit(angle: Floats) -> Floats:
    return np.stack([np.sin(angle), np.cos(angle)], axis=-1)


def _camera(rng: Generator, length: int, fps: float, height: float, speed: float, shaken: bool) -> Camera:
    focal, shape = _WIDTH * rng.uniform(0.55, 1.1), (length,)
    smooth = wander(rng, shape, 2 * fps)
    bends = np.convolve(np.sign(smooth) * np.maximum(np.abs(smooth) - 1, 0), np.ones(int(fps)) / fps, "same")
    yaw = np.cumsum(bends * rng.uniform(0, 0.6) * (speed > 0)) / fps
    pace = speed * np.clip(1 + 0.25 * wander(rng, shape, 6 * fps), 0, None)
    shake = between(rng, 0.002, 0.02) if shaken else between(rng, 0.001, 0.004) * (speed > 0)
    tremble = shake * np.column_stack([np.convolve(wander(rng, shape, fps / 2), [0.3, 0.4, 0.3], "same") for _ in "xy"])
    horizon = _HEIGHT * rng.uniform(0.35, 0.55) if height < 3 else -focal * 0.12
    place = np.cumsum(_unit(yaw) * pace[:, None], 0) / fps
    return Camera(focal, height, horizon + focal * tremble[:, 1] * 0.6, place, yaw + tremble[:, 0])


def _placed(camera: Camera, when: Ints, side: Floats, ahead: Floats, velocity: Floats, fps: float) -> Floats:
    """Ground paths that are so far beside and ahead of the camera at their own frame `when`."""
    path, yaw = np.cumsum(velocity, 0) / fps, camera.yaw[when]
    anchor = camera.place[when] + _unit(yaw) * ahead[:, None] + _unit(yaw + np.pi / 2) * side[:, None]
    placed: Floats = path - path[when, np.arange(len(when))] + anchor
    return placed


def _walkers(rng: Generator, camera: Camera, fps: float, count: int, near: float, far: float) -> tuple[Floats, ...]:
    length = len(camera.yaw)
    shape, when = (length, count), rng.integers(length, size=count)
    ahead = rng.uniform(near, far, count)
    side = rng.uniform(-0.55, 0.55, count) * np.minimum(ahead * _WIDTH / camera.focal, rng.uniform(10, 40))
    heading = rng.choice([0, rng.uniform(0, np.pi), np.pi / 2]) + np.pi * rng.integers(2, size=count)
    heading = heading + rng.normal(0, between(rng, 0.1, 1.5), count) + 0.25 * wander(rng, shape, 4 * fps)
    pace = rng.normal(1.25, 0.25, count) * (rng.random(count) > rng.uniform(0.05, 0.45))
    pace = pace * np.clip(1 + 0.2 * wander(rng, shape, 3 * fps), 0, None) * rng.uniform(0.6, 1.1)
    ground = _placed(camera, when, side, ahead, _unit(heading) * pace[..., None], fps)
    for friend in np.flatnonzero(rng.random(count - 1) < 0.3) + 1:
        heading[:, friend], pace[:, friend] = heading[:, friend - 1], pace[:, friend - 1]
        beside = _unit(heading[0, friend] + np.pi / 2 + rng.normal(0, 0.5)) * rng.uniform(0.55, 0.9)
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
    velocity = _unit(heading) * (pace * np.clip(1 + 0.12 * wander(rng, shape, 5 * fps), 0, None))[..., None]
    ground = _placed(camera, when, side, rng.uniform(8, 45, count), velocity, fps)
    scale = np.broadcast_to(rng.normal(1, 0.07, count), shape)
    return ground, heading, 1.7 * scale, 4.1 * scale, 1.5 * scale


def _seen(rng: Generator, camera: Camera, fps: float, bodies: tuple[Floats, ...], *, clipped: bool) -> Tracks:
    """Project upright cuboids: their ground paths, headings, widths, lengths and heights."""
    ground, heading, width, long, tall = bodies
    along, across = _unit(heading) * long[..., None] / 2, _unit(heading + np.pi / 2) * width[..., None] / 2
    corners = (
        ground - camera.place[:, None] + np.array([along + across, along - across, across - along, -along - across])
    )
    depth = (corners * _unit(camera.yaw)[:, None]).sum(-1)
    scale = camera.focal / np.maximum(depth, 0.3)
    x = _WIDTH / 2 + scale * (corners * _unit(camera.yaw + np.pi / 2)[:, None]).sum(-1)
    foot = camera.horizon[:, None] + scale * camera.height
    whole = np.stack([x.min(0), (foot - scale * tall).min(0), x.max(0), foot.max(0)], axis=-1)
    inside = np.clip(whole, 0, [_WIDTH, _HEIGHT] * 2)
    share = np.prod(inside[..., 2:] - inside[..., :2], -1) / np.prod(whole[..., 2:] - whole[..., :2], -1)
    present = (depth.min(0) > 1) & (share > 0.12) & (whole[..., 3] - whole[..., 1] > rng.uniform(18, 35))
    for _ in range(rng.poisson(0.8)):  # a pole or a parked van in front
        left = rng.uniform(0, _WIDTH) - camera.focal * camera.yaw[:, None]
        hidden = np.minimum(whole[..., 2], left + between(rng, 20, 200)) - np.maximum(whole[..., 0], left)
        behind = depth.min(0) > rng.uniform(3, 20)
        share = share * (1 - behind * np.clip(hidden / (whole[..., 2] - whole[..., 0]), 0, 1))
    return _table(inside if clipped else whole, present, share, fps)


def _table(boxes: Floats, present: Bools, share: Floats, fps: float) -> Tracks:
    """The (frames, objects) arrays as a table whose `score` is the share not hidden by the border or by scenery."""
    frame, number = np.nonzero(present)
    footage = Footage(fps=fps, length=len(boxes), size=(_WIDTH, _HEIGHT))
    return Tracks.of(frame + 1, boxes[present], id=number + 1, score=share[present], footage=footage)
