"""Simulated ground truth on a plane: arenas, nests, flights, conveyors, currents, balls and traffic from above.

Arrays are (frames, objects) or (frames, objects, 2), in pixels.
"""

import numpy as np
from numpy.random import Generator

from trackline.core.compiler.jit import kernel
from trackline.tables import Tracks
from trackline.train.simulation.noise import bursts, camera_path, glide, log_uniform, unit, wander
from trackline.train.simulation.perspective import PICTURE, visible_boxes
from trackline.types import Bools, Floats, Ints


def arena(rng: Generator) -> Tracks:
    """A fixed number of animals that run, dart, turn and rest between walls, alone or as a shoal."""
    size, count, fps = log_uniform(rng, 8, 60), int(log_uniform(rng, 1.5, 30)), _rate(rng)
    shape = int(np.clip(6000 / count, 200, 1200)), count
    heading, pace = _gait(rng, shape, log_uniform(rng, 0.02, 0.6))
    path = np.cumsum(unit(heading) * size * pace[..., None], 0)
    room = np.minimum(
        size * np.sqrt(count + 1) * log_uniform(rng, 2.5, 15) * rng.uniform(0.7, 1.4, 2), PICTURE - 2 * size
    )
    centre = np.abs((rng.uniform(0, room, (count, 2)) + path + room) % (2 * room) - room)
    if rng.random() < 0.3:
        centre += rng.uniform(0.3, 0.7) * (centre[:, :1] - centre) * (wander(rng, (1, count, 1), 1) > -0.5)
    extent = _bodies(rng, heading, size)
    return _filmed(rng, centre + (PICTURE - room) / 2, extent, np.ones(shape, bool), fps, moving=0.08)


def nest(rng: Generator) -> Tracks:
    """Animals that come out of a hole or go into it. Near it they walk and linger; further out they may fly."""
    size, fps = log_uniform(rng, 15, 60), _rate(rng)
    shape = length, count = 700, int(log_uniform(rng, 25, 140))
    age, outwards = np.arange(length)[:, None], rng.normal(0, rng.uniform(0.4, 2), count)
    heading, pace = _gait(rng, shape, log_uniform(rng, 0.04, 0.25))
    flying = np.clip((age - rng.exponential(log_uniform(rng, 10, 120), count)) / rng.uniform(2, 10), 0, 1)
    flying *= rng.random(count) < rng.uniform(0.3, 1)
    heading = outwards + (heading - heading[0]) * (1 - 0.6 * flying) * 0.6
    pace = pace + flying * log_uniform(rng, 0.25, 1.6) * np.clip(1 + 0.4 * wander(rng, shape, 5), 0.1, None)
    hole = (
        PICTURE * rng.uniform(0.25, 0.75, 2) + rng.uniform(-1, 1, (count, 2)) * [log_uniform(rng, 0.3, 6), 0.3] * size
    )
    centre = hole + np.cumsum(unit(heading) * size * pace[..., None], 0)
    # Each path runs from the hole. Half of them are played backwards, and so end in it.
    index = (age - rng.integers(-100, length + 100, count)) * rng.choice([-1, 1], count)
    inside = np.cumprod(((centre > -size) & (centre < PICTURE + size)).all(-1), 0).sum(0)
    present, index = (index >= 0) & (index < inside), np.clip(index, 0, length - 1)
    heading, centre = heading[index, np.arange(count)], centre[index, np.arange(count)]
    extent = _bodies(rng, heading, size)
    extent[..., 1] *= np.minimum((index + 1) / rng.uniform(1, 6), 1) ** 0.5
    return _filmed(rng, centre, extent, present, fps, moving=0.05)


def flights(rng: Generator) -> Tracks:
    """Small objects that cross the picture quickly, often by more than their size in a frame."""
    size, shape = log_uniform(rng, 5, 25), (400, int(log_uniform(rng, 10, 200)))
    heading = rng.uniform(0, rng.choice([0.5, 7]), shape[1]) + rng.uniform(0, 7)
    heading = heading + np.cumsum(log_uniform(rng, 0.001, 0.04) * wander(rng, shape, 20), 0)
    pace = size * log_uniform(rng, 0.4, 6) * rng.uniform(0.5, 1.1, (shape[1], 1))
    path, middle = np.cumsum(unit(heading) * pace, 0), rng.integers(shape[0], size=shape[1])
    centre = path - path[middle, np.arange(shape[1])] + rng.uniform(0, PICTURE, (shape[1], 2))
    alive = np.abs(np.arange(shape[0])[:, None] - middle) < rng.integers(5, rng.choice([25, 200]), shape[1])
    return _filmed(rng, centre, _bodies(rng, heading, size), alive, _rate(rng), moving=0.1)


def conveyor(rng: Generator) -> Tracks:
    """Like items, evenly spaced or not, on belts that run steadily or stop and start."""
    size, length, lanes = log_uniform(rng, 30, 200), 260, int(log_uniform(rng, 1, 5))
    spacing = size * log_uniform(rng, 1.1, 3.5)
    pace = spacing * log_uniform(rng, 0.02, 0.42) * np.ones(length)
    if rng.random() < 0.3:
        pace *= np.clip(1 + 3 * glide(rng, (length,), 20), 0, 1)
    slots = int((2400 + pace.sum()) / spacing)
    slot, lane = np.nonzero(rng.random((slots, lanes)) < rng.choice([1, 1, rng.uniform(0.4, 1)]))
    disorder = rng.choice([0, rng.uniform(0, 0.5)]) * (spacing - size) * rng.uniform(-1, 1, (len(slot), 2))
    way = np.where((lane % 2 == 1) & (rng.random() < 0.3), -1, 1)
    along = (1200 - slot * spacing + disorder[:, 0] + np.cumsum(pace)[:, None]) * way
    across = (lane - (lanes - 1) / 2) * spacing + disorder[:, 1]
    angle = np.array(np.pi / 2 * rng.integers(4) + rng.choice([0, 0, rng.normal(0, 0.4)]))
    centre = PICTURE / 2 + along[..., None] * unit(angle) + across[:, None] * unit(angle + np.pi / 2)
    extent = size * rng.uniform(0.7, 1, 2) * rng.normal(1, rng.choice([0, 0.03, 0.1]), (len(slot), 2))
    return _filmed(rng, centre, extent + 0 * centre, np.ones(along.shape, bool), _rate(rng), moving=0.05)


def current(rng: Generator) -> Tracks:
    """Particles or cells that diffuse, and that a swirling current may carry. They drift in and out of focus."""
    size, shape = log_uniform(rng, 8, 50), (160, int(log_uniform(rng, 8, 70)))
    room = min(size * np.sqrt(shape[1]) * log_uniform(rng, 1.8, 6), 800)
    radius, pace = room * np.sqrt(rng.uniform(0.02, 1, shape[1])), size * rng.choice([0, log_uniform(rng, 0.05, 1.2)])
    angle = rng.uniform(0, 7, shape[1]) + np.arange(shape[0])[:, None] * pace / np.maximum(radius, room / 3)
    jitter = size * log_uniform(rng, 0.01, 0.3) * wander(rng, (*shape, 2), log_uniform(rng, 0.1, 3))
    centre = PICTURE / 2 + radius[:, None] * unit(angle) + np.cumsum(jitter, 0)
    present = glide(rng, shape, 150) > rng.uniform(-3, -0.5)
    return _filmed(rng, centre, _bodies(rng, glide(rng, shape, 30), size), present, _rate(rng), moving=0.1)


def balls(rng: Generator) -> Tracks:
    """Balls that roll or fall, are struck now and then, and rebound from the walls and from each other."""
    size, count = log_uniform(rng, 8, 60), int(log_uniform(rng, 1, 20))
    shape = int(np.clip(3000 / count, 150, 500)), count, 2
    pace = size * log_uniform(rng, 0.15, 3.5 if count < 4 else 1.2)
    room = np.minimum(np.maximum(size * 4 * np.sqrt(count), 10 * pace) * rng.uniform(1, 3, 2), PICTURE - 2 * size)
    kicks = (rng.random((*shape[:2], 1)) < log_uniform(rng, 0.001, 0.03)) * rng.normal(0, 0.7 * pace, shape)
    kicks[0] = rng.normal(0, 0.7 * pace, shape[1:])
    kicks[:, :, 1] += (rng.random() < 0.4) * pace**2 / room[1] * rng.uniform(0.3, 1.5)
    friction = rng.choice([1, 1, rng.uniform(0.97, 1)])
    centre = _bounce(rng.uniform(0, room, shape[1:]), kicks, room, size * (rng.random() < 0.75), friction)
    extent = np.full(shape, size) * rng.normal(1, rng.choice([0, 0.1]), (count, 1))
    return _filmed(rng, centre + (PICTURE - room) / 2, extent, np.ones(shape[:2], bool), _rate(rng), moving=0.1)


def traffic(rng: Generator) -> Tracks:
    """Vehicles that drive and queue in lanes, beside rows of parked ones, seen from a pole or a drone."""
    size, fps = log_uniform(rng, 25, 130), float(rng.choice([5, 10, 15, 25, 30, 30]))
    length, lanes = int(fps * rng.uniform(8, 16)), int(rng.integers(2, 7))
    count, angle = int(log_uniform(rng, 15, 90)), rng.uniform(0, np.pi)
    lane = np.sort(rng.integers(lanes, size=count))
    parked = (rng.random(lanes) < rng.uniform(0, 0.5))[lane]
    gaps = size * np.where(parked, rng.uniform(0.3, 1.2), 1.15) * (1 + rng.exponential(0.25, count))
    place = np.arange(count) - np.searchsorted(lane, lane)
    # Each vehicle repeats the path of the one ahead a little later (Newell 2002), which makes queues.
    delay = np.cumsum(fps * (0.5 + rng.exponential(log_uniform(rng, 0.2, 2), count))).astype(np.int64)
    delay -= delay[np.arange(count) - place]
    pace = np.clip(rng.uniform(0.3, 3) + 2 * glide(rng, (length + delay.max(), lanes), 3 * fps), 0, 1)
    leader = np.cumsum(pace * rng.uniform(0.7, 1.2, lanes), 0) * size * log_uniform(rng, 0.7, 7) / fps
    along = leader[np.arange(length)[:, None] + delay.max() - delay, lane] * ~parked
    along -= np.cumsum(gaps) - np.cumsum(gaps)[np.arange(count) - place]
    along -= along[length // 2, (np.searchsorted(lane, lane) + np.searchsorted(lane, lane, "right")) // 2]
    along *= np.where(lane < lanes / 2, 1, -1)
    across = size * rng.uniform(0.5, 0.9) * (lane - lanes / 2 + 0.12 * glide(rng, (length, count), 3 * fps) * ~parked)
    heading = angle + np.pi / 2 * (rng.random(lanes) < 0.2)[lane] + along / size * rng.normal(0, 0.015)
    centre = PICTURE / 2 + along[..., None] * unit(heading) + across[..., None] * unit(heading + np.pi / 2)
    kind = rng.choice(3, count, p=[0.75, 0.13, 0.12])  # car, van, motorcycle
    body = size * np.array([0.9, 1.2, 0.4])[kind, None] * rng.normal(1, 0.06, (count, 1))
    extent = body * (np.abs(unit(heading)) + 0.42 * np.abs(unit(heading))[..., ::-1] + [0, rng.uniform(0, 0.3)])
    return _filmed(rng, centre, extent, np.ones(along.shape, bool), fps, moving=0.5, classes=kind)


def drifters(rng: Generator) -> Tracks:
    """Objects of several classes and very different sizes, each on a steady course of its own."""
    shape, kinds = (200, int(log_uniform(rng, 1, 30))), int(rng.integers(1, 5))
    kind = rng.integers(kinds, size=shape[1])
    extent = np.array([log_uniform(rng, 8, 200) * rng.uniform(0.5, 1.5, 2) for _ in range(kinds)])[kind]
    pace = np.sqrt(extent.prod(1)) * log_uniform(rng, 0.01, 0.3) * np.exp(rng.normal(0, 0.8, kinds))[kind]
    pace *= rng.uniform(0.3, 1, shape[1]) * (rng.random(shape[1]) > rng.uniform(0, 0.4))
    heading = rng.uniform(0, 7, shape[1]) + rng.choice([0, 0.5]) * glide(rng, shape, 60)
    path = np.cumsum(unit(heading) * pace[:, None], 0)
    centre = (
        path - path[rng.integers(shape[0], size=shape[1]), np.arange(shape[1])] + rng.uniform(0, PICTURE, extent.shape)
    )
    age = np.arange(shape[0])[:, None] - rng.integers(-400, 160, shape[1])
    present = (age >= 0) & (age < rng.integers(40, 1200, shape[1])) | (rng.random() < 0.5)
    return _filmed(rng, centre, extent + 0 * centre, present, _rate(rng), moving=0.25, classes=kind)


def _rate(rng: Generator) -> float:
    return float(
        rng.choice([5, 10, 15, 25, 30, 30, 30, 60, 120], p=[0.05, 0.1, 0.05, 0.2, 0.15, 0.15, 0.1, 0.17, 0.03])
    )


def _gait(rng: Generator, shape: tuple[int, int], stride: float) -> tuple[Floats, Floats]:
    """Each animal's heading, and its step in body sizes: steady walking, or darts and glides; and escapes."""
    turns = rng.normal(0, 1.2, shape) * (rng.random(shape) < log_uniform(rng, 0.003, 0.06))
    escapes = bursts(rng, shape, log_uniform(rng, 0.001, 0.008) * (rng.random() < 0.4), rng.uniform(2, 4))
    turns += rng.normal(0, 1.5, shape) * (np.diff(escapes, axis=0, prepend=0) > 0)
    heading = rng.uniform(0, 7, shape[1]) + np.cumsum(turns + log_uniform(rng, 0.003, 0.15) * wander(rng, shape, 8), 0)
    if rng.random() < 0.4:
        pace = 0.3 + 1.5 * bursts(rng, shape, log_uniform(rng, 0.02, 0.12), rng.uniform(2, 8))
    else:
        pace = np.clip(0.8 + wander(rng, shape, log_uniform(rng, 5, 60)), 0, None)
    return heading, stride * pace + min(stride * rng.uniform(4, 12), 1.5) * escapes


def _bodies(rng: Generator, heading: Floats, size: float) -> Floats:
    """The boxes' sizes, round slender or round bodies; or equal squares, as the tracker makes of points."""
    extent = np.full((*heading.shape, 2), size)
    if rng.random() < 0.7:
        body, slender = np.abs(unit(heading)), 1.0 if rng.random() < 0.35 else rng.uniform(0.25, 0.8)
        extent *= np.hypot(body, slender * body[..., ::-1]) * rng.normal(1, rng.uniform(0, 0.12), (heading.shape[1], 1))
        extent *= np.exp(rng.uniform(0, 0.08) * glide(rng, extent.shape, 4))
    return extent


def _filmed(
    rng: Generator,
    centre: Floats,
    extent: Floats,
    present: Bools,
    fps: float,
    moving: float,
    classes: Ints | None = None,
) -> Tracks:
    """What a camera sees. It may be tilted, it moves with probability `moving`, and scenery may be in the way."""
    size, share = float(np.median(extent[0])), np.ones(present.shape)
    for _ in range(rng.poisson(0.5) if present.any() else 0):
        offset = np.abs(centre - rng.choice(centre[present])) - size * rng.uniform(0.3, [1.5, 4])
        share *= 1 - np.clip(0.5 - offset / extent, 0, 1).prod(-1)
    centre = centre - PICTURE / 2
    if np.ptp(extent) and rng.random() < 0.3:
        nearness = 1 / np.maximum(1 - rng.uniform(0.2, 0.7) * centre[..., 1:] / PICTURE[1] * 2, 0.25)
        centre, extent = centre * nearness * [1, rng.uniform(0.5, 1)], extent * nearness
    if rng.random() < moving:
        zoom, shift = camera_path(rng, len(centre), fps, size)
        centre = (centre + (shift - shift.mean(0))[:, None]) * zoom[:, None]
        extent = extent * zoom[:, None] if np.ptp(extent) else extent
    whole = np.concatenate([centre - extent / 2, centre + extent / 2], axis=2) + np.tile(PICTURE / 2, 2)
    return visible_boxes(whole, present, share, fps, clipped=rng.random() < 0.8, classes=classes)


@kernel
def _bounce(start: Floats, kicks: Floats, room: Floats, size: float, friction: float) -> Floats:
    """The paths of equal balls of diameter `size` in elastic collisions, given each frame's change of velocity."""
    length, count, _ = kicks.shape
    path, velocity = np.empty(kicks.shape), np.zeros((count, 2))
    for frame in range(length):
        for a in range(count):
            for axis in range(2):
                velocity[a, axis] = friction * velocity[a, axis] + kicks[frame, a, axis]
                place = (path[frame - 1, a, axis] if frame else start[a, axis]) + velocity[a, axis]
                if not 0 <= place <= room[axis]:
                    place = -place if place < 0 else 2 * room[axis] - place
                    velocity[a, axis] *= -0.95
                path[frame, a, axis] = place
            for b in range(a):
                dx, dy = path[frame, b, 0] - path[frame, a, 0], path[frame, b, 1] - path[frame, a, 1]
                closing = dx * (velocity[a, 0] - velocity[b, 0]) + dy * (velocity[a, 1] - velocity[b, 1])
                if 0 < dx * dx + dy * dy < size * size and closing > 0:
                    for axis, offset in enumerate((dx, dy)):
                        velocity[a, axis] -= closing * offset / (dx * dx + dy * dy)
                        velocity[b, axis] += closing * offset / (dx * dx + dy * dy)
    return path
