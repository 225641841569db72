"""One picture of what the motion detector sees, for checking its settings before a long run."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from trackline.blobs.frame_processor import FrameProcessor
from trackline.detect.background.views import Sample
from trackline.io.video import fit
from trackline.types import Image, Size

_FRAMES, _COLUMNS, _TILE = 5, 3, 720
_FOREGROUND, _BODY, _DOUBTFUL, _ARENA = (60, 60, 255), (80, 220, 60), (0, 200, 255), (255, 170, 60)


def draw_preview(processor: FrameProcessor, view: Sequence[Sample]) -> Image:
    """Tile the background and a few of a view's samples, with their foreground tinted and their bodies boxed."""
    assert processor.calibration is not None
    size = fit((processor.size[0] * _TILE, processor.size[1] * _TILE), _TILE)
    zoom = size[0] / processor.size[0]
    tiles = [_tile(processor.calibration.background, size)]
    captions = ["background"]
    for index in np.unique(np.linspace(0, len(view) - 1, _FRAMES).round().astype(int)):
        foreground, rows = processor.process_alone(view[index])
        tile = _tile(view[index].picture, size)
        tinted = cv2.resize(foreground.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.2
        tile[tinted] = (tile[tinted] + np.array(_FOREGROUND)) // 2
        for (x1, y1, x2, y2), known in zip((rows["box"] * zoom).round().astype(int).tolist(), rows["id"] > 0):
            cv2.rectangle(tile, (x1, y1), (x2, y2), _BODY if known else _DOUBTFUL)
        tiles.append(tile)
        captions.append(f"frame {view[index].number}: {np.count_nonzero(rows['id'] > 0)} found")
    for tile, caption in zip(tiles, captions):
        cv2.polylines(
            tile, [(arena.outline * zoom).round().astype(np.int32) for arena in processor.arenas], True, _ARENA
        )
        tile[:26, :230] //= 4
        cv2.putText(tile, caption, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMNS)
    return np.vstack([np.hstack(tiles[first : first + _COLUMNS]) for first in range(0, len(tiles), _COLUMNS)])


def _tile(grey: Image, size: Size) -> Image:
    return cast(Image, cv2.cvtColor(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2BGR))
