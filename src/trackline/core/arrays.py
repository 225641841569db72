"""Names for the array types that cross between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Image = NDArray[np.uint8]
"""(height, width) grey or (height, width, 3) BGR."""
Records = NDArray[Any]
"""A structured array. Inside a kernel, its elements' fields are attributes."""
Record = Any
"""One element of a `Records` array."""
Box = tuple[float, float, float, float]
"""x1, y1, x2, y2."""
