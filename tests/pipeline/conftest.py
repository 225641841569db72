import numpy as np
import pytest

FRAMES, SIZE = 40, (160, 120)


def true_boxes(frame):
    """Two squares that walk to the right, at 2 and 3 pixels a frame."""
    return np.array([[10 + 2 * frame, 20, 26 + 2 * frame, 36], [5 + 3 * frame, 70, 21 + 3 * frame, 86]], float)


@pytest.fixture(scope="session")
def truth():
    return true_boxes


@pytest.fixture(scope="session")
def table():
    """The squares as columns, named as in a CSV file."""
    frame = np.repeat(np.arange(1, FRAMES + 1), 2)
    x, y = np.vstack([true_boxes(number) for number in range(1, FRAMES + 1)]).T[:2]
    size, score = np.full(len(x), 16.0), np.tile([0.95, 0.8], FRAMES)
    return {"frame": frame, "x": x, "y": y, "w": size, "h": size, "score": score, "class": ["ant", "bee"] * FRAMES}


@pytest.fixture(scope="session")
def mot_text(table):
    rows = zip(*(table[name] for name in ("frame", "x", "y", "w", "h", "score")))
    return "".join(f"{frame},-1,{x},{y},{w},{h},{score}\n" for frame, x, y, w, h, score in rows)


@pytest.fixture(scope="session")
def images():
    """The squares, dark on a mottled ground."""
    ground = np.random.default_rng(0).integers(170, 230, (SIZE[1] // 4, SIZE[0] // 4), np.uint8)
    pictures = np.tile(ground.repeat(4, 0).repeat(4, 1)[None, :, :, None], (FRAMES, 1, 1, 3))
    for number, picture in enumerate(pictures, 1):
        for (x1, y1, x2, y2), colour in zip(true_boxes(number).astype(int), ((90, 10, 10), (10, 10, 90))):
            picture[y1:y2, x1:x2] = colour
    return list(pictures)


@pytest.fixture(scope="session")
def video(images, tmp_path_factory):
    """The squares at 20 frames a second."""
    from trackline.io.video import Frame
    from trackline.io.video_writer import write_video

    path = tmp_path_factory.mktemp("video") / "squares.mp4"
    with write_video(path, fps=20) as writer:
        for index, image in enumerate(images):
            writer.write(Frame.from_bgr(image, index + 1, index / 20))
    return path


@pytest.fixture(scope="session")
def find_squares():
    """A user's detector."""
    import cv2

    def detect(image):
        stats = cv2.connectedComponentsWithStats((image[..., 1] < 90).astype(np.uint8))[2][1:]
        return [[x, y, x + w, y + h, 0.9] for x, y, w, h, area in stats if area > 50]

    return detect
