"""Small made-up recordings, and ways to check what is hidden in them."""

from fractions import Fraction

import av
import cv2
import numpy as np

from trackline.tables import Detections, Footage

B = np.array([100.0, 100, 140, 180])


def moved(box, dx=0.0, dy=0.0):
    return np.asarray(box, float) + (dx, dy, dx, dy)


def table(rows, length=60, size=(640, 480), fps=30):
    """Detections from (frame, box) or (frame, box, score)."""
    scores = [row[2] if len(row) > 2 else 0.9 for row in rows]
    footage = Footage(fps=fps, length=length, size=size)
    return Detections.of([row[0] for row in rows], [row[1] for row in rows], score=scores, footage=footage)


def holds(boxes, box):
    """Whether the boxes together cover all of this one."""
    x, y = np.meshgrid(np.linspace(box[0], box[2], 15), np.linspace(box[1], box[3], 15))
    x1, y1, x2, y2 = np.reshape(boxes, (-1, 4)).T[..., None, None]
    return bool(((x >= x1) & (x <= x2) & (y >= y1) & (y <= y2)).any(axis=0).all())


def hidden(masks, frame, box):
    return holds(masks.box[masks.frame == frame], box)


def texture(width, height, seed, grain=6):
    """Coloured blotches, none of them near the grey of a solid mask."""
    coarse = np.random.default_rng(seed).integers(0, 2, (height // grain + 2, width // grain + 2, 3)) * 190 + 30
    return cv2.resize(coarse.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)


def scene(*objects, size=(320, 240), ground=(40, 70, 40)):
    """A plain picture with a texture in each (box, seed)."""
    image = np.full((size[1], size[0], 3), ground, np.uint8)
    for box, seed in objects:
        x1, y1, x2, y2 = np.round(box).astype(int)
        image[y1:y2, x1:x2] = texture(x2 - x1, y2 - y1, seed)
    return image


def save(path, images, *, rate=30, times=None, rotation=0, codec="libx264", pix_fmt="yuv420p", **tags):
    """Write BGR images as a video. `times` are milliseconds."""
    with av.open(str(path), "w") as file:
        height, width = images[0].shape[:2]
        options = {"crf": "10", "preset": "ultrafast"} if codec == "libx264" else {}
        stream = file.add_stream(codec, rate, options, width=width, height=height, pix_fmt=pix_fmt)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="bgr24")
            if times:
                frame.pts, frame.time_base = times[number], stream.codec_context.time_base
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def played(path):
    """The frames as a player shows them."""
    with av.open(str(path)) as file:
        return [np.rot90(frame.to_ndarray(format="bgr24"), frame.rotation // 90) for frame in file.decode(video=0)]


def is_painted(image, box):
    """Whether every pixel of a box has the solid style's grey, but for the encoder's ripples at its rim."""
    x1, y1, x2, y2 = np.round(box).astype(int).clip(0)
    error = np.abs(cv2.cvtColor(np.ascontiguousarray(image[y1:y2, x1:x2]), cv2.COLOR_BGR2GRAY).astype(int) - 129)
    return error.max() < 40 and error.mean() < 4


def boxes_alone(rows):
    """`table`, with nothing said of its video."""
    return table(rows, length=None, size=None)
