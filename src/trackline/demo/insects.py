"""Film the simulated insects: beetles with moving legs and soft shadows, on sand."""

import cv2
import numpy as np

from trackline.demo.walks import BODY_WIDTH, FPS, walk
from trackline.io.output import PathLike
from trackline.io.video import Frame
from trackline.io.video_writer import write_video
from trackline.progress import progress
from trackline.tables import Tracks
from trackline.types import Float32s, Floats, Image, Size

_SHELLS = ((28, 38, 178), (52, 72, 24), (24, 52, 112), (92, 48, 26))
_BLACK = (20, 19, 22, 255)
_POSES = 8
_CANVAS, _BODY = 200, 100  # a sprite is drawn with a body this long, then shrunk


def simulate(path: PathLike, *, seed: int = 0, count: int = 8, frames: int = 150, size: Size = (640, 360)) -> Tracks:
    """Write a video of `count` dark beetles on pale sand at 30 frames a second, and return their true tracks."""
    walks, random = walk(seed=seed, count=count, frames=frames, size=size), np.random.default_rng(seed)
    body = float(walks.length.mean())
    sprites = [[_sprite(shell, pose, body) for pose in range(_POSES)] for shell in range(len(_SHELLS))]
    steps = np.linalg.norm(np.diff(walks.position, axis=0, prepend=walks.position[:1]), axis=2)
    poses = (steps.cumsum(axis=0) / (0.8 * body) * _POSES).astype(np.int64) % _POSES
    sand = _sand(random, size)
    with write_video(path, fps=FPS) as writer:
        for frame in progress(range(frames), "Simulating", frames):
            image = sand.copy()
            for insect in range(count):
                sprite = sprites[insect % len(_SHELLS)][poses[frame, insect]]
                pose = walks.position[frame, insect], walks.heading[frame, insect], walks.length[insect] / body
                _place(image, sprite, *pose)
            writer.write(Frame.from_bgr(image, frame + 1, frame / FPS))
    return walks.truth()


def _sand(random: np.random.Generator, size: Size) -> Image:
    width, height = size
    x, y = np.linspace(-1, 1, width)[None], np.linspace(-1, 1, height)[:, None]
    light = 1 - 0.07 * (x**2 + y**2)
    for cells, depth in ((5, 0.014), (24, 0.007), (height // 2, 0.012)):
        light += cv2.resize(random.normal(0, depth, (cells, cells * 2)), size, interpolation=cv2.INTER_CUBIC)
    grains = (random.random((height, width)) < 0.004) * random.uniform(-0.5, 0.2, (height, width))
    light += cv2.GaussianBlur(grains, (0, 0), 0.7)
    return np.asarray(np.clip(light[..., None] * (204, 226, 238), 0, 255), np.uint8)


def _sprite(shell: int, pose: int, body: float) -> Float32s:
    """A beetle facing right, as BGR and opacity from 0 to 1, with colour already multiplied by opacity."""
    image, middle = np.zeros((_CANVAS, _CANVAS, 4), np.uint8), _CANVAS // 2
    half_width = round(_BODY * BODY_WIDTH / 2)
    for side in (-1, 1):
        for leg, (hip, lean) in enumerate(((22, 22), (4, -2), (-14, -26))):
            swing = 10 * np.sin(2 * np.pi * pose / _POSES + np.pi * (leg + (side > 0)))
            joints = [(hip, 18), (hip + 0.4 * (lean + swing), 39), (hip + lean + swing, 50)]
            cv2.polylines(image, [(middle + np.array(joints) * (1, side)).astype(np.int32)], False, _BLACK, 2)
        feeler = np.array([(46, 5), (59, 11), (67, 22)]) * (1, side)
        cv2.polylines(image, [(middle + feeler).astype(np.int32)], False, _BLACK, 1)
    cv2.ellipse(image, (middle + 39, middle), (11, 12), 0, 0, 360, _BLACK, -1)
    cv2.ellipse(image, (middle + 24, middle), (15, 22), 0, 0, 360, _BLACK, -1)
    cv2.ellipse(image, (middle - 12, middle), (38, half_width), 0, 0, 360, (*_SHELLS[shell], 255), -1)
    cv2.line(image, (middle - 49, middle), (middle + 26, middle), _BLACK, 2)
    for x, y in ((6, 13), (-13, 20), (-30, 11)) if shell == 0 else ():
        for side in (-1, 1):
            cv2.circle(image, (middle + x, middle + side * y), 6, _BLACK, -1)
    sprite = image.astype(np.float32)
    sprite[..., 3] /= 255
    down, across = np.ogrid[-middle:middle, -middle:middle]
    sprite[..., :3] += (55 * np.exp(-(((across + 6) / 20) ** 2) - ((down + 11) / 7) ** 2) * sprite[..., 3])[..., None]
    shadow = 0.3 * cv2.GaussianBlur(sprite[..., 3], (0, 0), 7)
    sprite[..., 3] += shadow * (1 - sprite[..., 3])
    side = max(2, round(_CANVAS * body / _BODY))
    return np.asarray(cv2.resize(sprite, (side, side), interpolation=cv2.INTER_AREA), np.float32)


def _place(image: Image, sprite: Float32s, centre: Floats, heading: float, zoom: float) -> None:
    side = len(sprite)
    left, top = np.maximum(centre.astype(np.int64) - side // 2, 0)
    patch = image[top : top + side, left : left + side]
    turn = cv2.getRotationMatrix2D((side / 2 - 0.5, side / 2 - 0.5), -np.degrees(heading), zoom)
    turn[:, 2] += centre - (left, top) - side / 2
    turned = cv2.warpAffine(sprite, turn, patch.shape[1::-1])
    patch[:] = np.minimum(patch * (1 - turned[..., 3:]) + turned[..., :3] + 0.5, 255)
