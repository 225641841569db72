"""Names for the array types that cross between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Float32s = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Image = NDArray[np.uint8]
"""(height, width) grey or (height, width, 3) BGR."""
Records = NDArray[Any]
"""A structured array. Inside a kernel, its elements' fields are attributes."""
Record = Any
"""One element of a `Records` array."""
Size = tuple[int, int]
"""Width and height in pixels."""
Box = tuple[float, float, float, float]
"""x1, y1, x2, y2."""
OrientedBox = tuple[float, float, float, float, float]
"""Centre x, centre y, width, height, and the angle in radians from +x towards +y."""
Affine = tuple[float, float, float, float, float, float]
"""A 2 x 3 affine map, row by row."""


def layout(*, f8: str = "", i8: str = "", i4: str = "", flags: str = "") -> np.dtype[Any]:
    """An aligned record type, from the space-separated field names of each kind."""
    kinds = {"f8": f8, "i8": i8, "i4": i4, "?": flags}
    return np.dtype([(name, kind) for kind, names in kinds.items() for name in names.split()], align=True)


def record(dtype: np.dtype[Any], **values: Any) -> Records:
    """An array of one record. Fields not named are zero."""
    array = np.zeros(1, dtype)
    for name, value in values.items():
        array[name] = value
    return array
