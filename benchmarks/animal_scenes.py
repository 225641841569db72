"""Simulated videos of several kinds of animal, with their true positions. The tests paint their scenes with it too."""

from dataclasses import dataclass

import cv2
import numpy as np

from trackline.io.video import Frame
from trackline.io.video_writer import write_video
from trackline.tables import Tracks

FPS = 30


@dataclass(frozen=True)
class Species:
    length: float
    width: float
    grey: int
    shape: str = "oval"  # or "fish", "insect", "spider"
    speed: float = 0.08  # body lengths a frame
    rest: float = 0.2  # the share of time
    sociable: float = 0.0
    solid: bool = True  # whether it goes round others rather than over them
    marks: tuple = ()  # spots on its back: along and across in half lengths and half widths, and grey level


def ground(size, level=190, texture=3.0, grain=2.0, seed=0):
    """A (height, width) picture of mottled ground."""
    mottle = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=size[::-1]), (0, 0), grain)
    return np.clip(level + texture * mottle / mottle.std(), 0, 255).astype(np.uint8)


def paint(picture, species, x, y, heading=0.0, phase=0.0):
    """Draw one animal, centred on x, y. `phase` moves its tail or legs."""
    length, width, cos, sin = species.length, species.width, np.cos(heading), np.sin(heading)

    def at(along, across=0.0):
        return round(16 * (x - 0.5 + along * cos - across * sin)), round(16 * (y - 0.5 + along * sin + across * cos))

    def oval(along, long, wide, across=0.0):
        axes = round(8 * max(long - 1, 0.5)), round(8 * max(wide - 1, 0.5))
        cv2.ellipse(picture, at(along, across), axes, np.degrees(heading), 0, 360, species.grey, -1, cv2.LINE_AA, 4)

    if species.shape == "oval":
        oval(0, length, width)
    elif species.shape == "fish":
        for place in np.linspace(0, 1, 9):
            bend = 0.18 * length * place**2 * np.sin(phase - 3 * place)
            oval((0.32 - 0.85 * place) * length, 0.22 * length, width * (1 - 0.75 * place), bend)
    else:
        for along, long, wide in ((0.37, 0.26, 0.75), (0.1, 0.32, 0.6), (-0.27, 0.46, 1.0)):
            oval(along * length, long * length, wide * width)
        reach, thickness = (0.9 * length, 2) if species.shape == "spider" else (0.36 * length, 1)
        for leg, angle in enumerate((0.6, 1.5, 2.4, -0.6, -1.5, -2.4)):
            turn = angle + 0.25 * np.sin(phase + np.pi * leg)
            foot = at(0.1 * length + reach * np.cos(turn), reach * np.sin(turn))
            shade = (species.grey + int(picture[0, 0])) // 2 if thickness == 1 else species.grey
            cv2.line(picture, at(0.1 * length), foot, shade, thickness, cv2.LINE_AA, 4)
    for along, across, grey in species.marks:
        cv2.circle(picture, at(along * length / 2, across * width / 2), round(3 * width), grey, -1, cv2.LINE_AA, 4)


def film(path, pictures, noise=2.0, fps=FPS, seed=0):
    """Add sensor noise to grey pictures and encode them."""
    cv2.setRNGSeed(seed)
    with write_video(path, fps=fps) as writer:
        for index, picture in enumerate(pictures):
            grain = cv2.randn(np.empty(picture.shape, np.float32), 0, noise)
            grey = np.clip(picture + grain + 0.5, 0, 255).astype(np.uint8)
            writer.write(Frame.from_bgr(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), index + 1, index / fps))
    return path


def wander(animals, size, frames, seed):
    """(frames, animals, 4) x, y, heading and gait phase of animals that walk, rest, seek one another and jostle."""
    random, count = np.random.default_rng(seed), len(animals)
    length, width, speed, rest, sociable, solid = (
        np.array([getattr(animal, name) for animal in animals])
        for name in ("length", "width", "speed", "rest", "sociable", "solid")
    )
    place = random.uniform(length[:, None], np.array(size) - length[:, None], (count, 2))
    heading, phase = random.uniform(0, 7, (2, count))
    turning, pace, resting, poses = np.zeros(count), np.zeros(count), random.random(count) < rest, []
    for _ in range(frames):
        resting ^= random.random(count) < np.where(resting, 1 - rest, rest) / 25
        darting = ~solid & (random.random(count) < 0.08)
        pace += np.where(darting, 1.5 * speed, 0.15 * (speed * ~resting * np.where(solid, 1, 0.3) - pace))
        offsets = place[None] - place[:, None]
        nearest = offsets[np.arange(count), (np.hypot(*offsets.T) + 1e9 * np.eye(count)).argmin(axis=1)]
        walled = ((place < length[:, None]) | (place > np.array(size) - length[:, None])).any(axis=1)
        goal = np.where(walled[:, None], np.array(size) / 2 - place, nearest)
        steer = np.where(walled, 0.2, sociable) * np.sin(np.arctan2(goal[:, 1], goal[:, 0]) - heading)
        turning = 0.8 * turning + random.normal(0, np.where(darting, 0.2, 0.03))
        heading += (turning + steer) * np.minimum(pace / speed, 1)
        facing = np.column_stack([np.cos(heading), np.sin(heading)])
        place += (pace * length)[:, None] * facing
        # Each solid body is three discs in a row, which push others' away.
        discs = place[:, None] + facing[:, None] * ((length - width)[:, None] * (-0.5, 0, 0.5))[..., None]
        apart = discs[:, :, None, None] - discs[None, None]
        distance = np.linalg.norm(apart, axis=-1) + 1e-9
        depth = np.maximum(0.45 * (width[:, None] + width)[:, None, :, None] - distance, 0)
        yielding = (solid[:, None] & solid & ~np.eye(count, dtype=bool)) * width**2 / (width[:, None] ** 2 + width**2)
        place += 0.6 * (apart * (depth / distance * yielding[:, None, :, None])[..., None]).sum(axis=(1, 2, 3))
        place = np.clip(place, width[:, None] / 2, np.array(size) - width[:, None] / 2)
        phase += 0.02 + 10 * pace
        poses.append(np.column_stack([place, heading, phase]))
    return np.array(poses)


def simulate(path, animals, floor, frames, seed=0):
    """Film `animals` wandering over the picture `floor`. Returns their true tracks, as squares of their length."""
    poses = wander(animals, floor.shape[::-1], frames, seed)

    def pictures():
        for frame in poses:
            picture = floor.copy()
            for animal, pose in zip(animals, frame):
                paint(picture, animal, *pose)
            yield picture

    film(path, pictures())
    half = np.array([animal.length for animal in animals])[:, None] / 2
    frame, animal = np.indices(poses.shape[:2]).reshape(2, -1) + 1
    return Tracks.of(frame, np.concatenate([poses[..., :2] - half, poses[..., :2] + half], axis=2), id=animal)


def varied(count, length, width, grey, **traits):
    """Animals of one species, which differ by up to a tenth in size."""
    sizes = np.random.default_rng(count).uniform(0.9, 1.1, count)
    return [Species(length * size, width * size, grey, **traits) for size in sizes]


def random_scene(seed):
    """Animals of a random kind, number, size and contrast, with faint marks of their own or none; and their ground."""
    random = np.random.default_rng(seed)
    shape, length = random.choice(["oval", "fish", "insect"]), random.uniform(20, 44)
    level = int(random.uniform(50, 90) if random.random() < 0.3 else random.uniform(140, 210))
    grey = level + int(random.uniform(60, 120)) * (1 if level < 100 else -1)
    width = length * (random.uniform(0.18, 0.25) if shape == "fish" else random.uniform(0.3, 0.45))
    traits = {"speed": random.uniform(0.04, 0.14), "rest": random.uniform(0, 0.5), "solid": random.random() < 0.35}
    traits |= {"shape": str(shape), "sociable": random.uniform(0.01, 0.05)}
    scatter, marked, animals = random.uniform(0, 0.08), random.random() < 0.6, []
    for size in 1 + scatter * random.uniform(-1, 1, random.integers(2, 13)):
        spots = [(*random.uniform(-0.4, 0.4, 2), grey + int(random.uniform(-20, 20))) for _ in range(2 * marked)]
        animals.append(Species(length * size, width * size, grey, marks=tuple(spots), **traits))
    return animals, ground((400, 300), level, random.uniform(1, 9), random.uniform(1, 3), seed)


def brownian(path, count=400, diffusion=1.0, radius=2.0, side=512, frames=150, seed=0):
    """Film bright Gaussian spots of this `radius` that diffuse, in square pixels a frame. Returns their positions."""
    random = np.random.default_rng(seed)
    steps = random.normal(0, np.sqrt(2 * diffusion), (frames, count, 2))
    room = side - 8 * radius  # they are reflected just inside the picture
    places = 4 * radius + np.abs((random.uniform(0, room, (count, 2)) + steps.cumsum(0) + room) % (2 * room) - room)

    def pictures():
        for frame in places:
            across, down = np.exp(-0.5 * ((np.arange(side) + 0.5 - frame.T[..., None]) / radius) ** 2).astype("f4")
            yield 30 + 150 * down.T @ across

    film(path, pictures())
    return places


def diffusion_constant(tracks, lags=(1, 2, 3, 4)):
    """A quarter of the slope of the mean squared displacement against the lag, in square pixels a frame."""
    key, squares = tracks.id * 10**7 + tracks.frame, []
    for lag in lags:
        _, early, late = np.intersect1d(key + lag, key, return_indices=True)
        squares.append(np.mean(np.sum((tracks.centre[late] - tracks.centre[early]) ** 2, axis=1)))
    return np.polyfit(lags, squares, 1)[0] / 4 if len(lags) > 1 else squares[0] / lags[0] / 4


SCENES = {
    "large and small": (
        [Species(80, 36, 50, speed=0.02), Species(14, 6, 70, speed=0.15, sociable=0.03)],
        {},
    ),
    "spider and mate": (
        [Species(70, 24, 40, "spider", speed=0.0008, rest=0.6), Species(11, 6, 80, speed=0.1, rest=0.5, sociable=0.04)],
        {"texture": 6.0},
    ),
    "termites": (varied(8, 34, 11, 210, shape="insect", speed=0.06, sociable=0.02), {"level": 60}),
    "fish": (varied(12, 36, 7, 50, shape="fish", speed=0.14, rest=0.05, sociable=0.02, solid=False), {}),
    "black and white mice": (
        [Species(56, 26, 25, sociable=0.04, speed=0.05), Species(52, 24, 235, sociable=0.04, speed=0.05)],
        {"level": 135, "texture": 16.0, "grain": 1.2},
    ),
    "huddling mice": (varied(4, 52, 24, 35, speed=0.05, rest=0.5, sociable=0.06), {"level": 150, "texture": 14.0}),
    "ants": (varied(60, 16, 6, 45, shape="insect", speed=0.12), {"level": 165, "texture": 10.0}),
}
"""Each scene's animals, and the arguments of its `ground`."""
