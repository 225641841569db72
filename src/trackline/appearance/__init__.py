"""What pixels tell a tracker: how each object looks, and how the camera moved."""

from collections.abc import Callable

from trackline.types import Float32s, Floats, Image

Embedder = Callable[[Image, Floats], Float32s]
"""A BGR image and (N, 4) boxes to (N, E) vectors. A zero vector means that the look is unknown."""
