"""Lets the threads that leave the loop take the GIL in turn, without sleeping.

A thread that finds the GIL taken sleeps, and waking takes longer than tracking a frame. But between two frames it is
held for only microseconds, so a thread spins for a moment while another is between frames.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from trackline.core.compiler.jit import routine
from trackline.types import Ints

GIL_FLAG: Ints = np.zeros(1, np.int64)
"""1 from a thread's leaving the loop until any thread enters it. Like the GIL it is per process; no result reads it."""

_SPINS = 40_000  # longer than a sleeper takes to wake, so that one collision does not cause the next


@intrinsic  # type: ignore[untyped-decorator]
def _swap(typing: Any, array: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = context.make_array(array)(context, builder, arguments[0]).data
        return builder.atomic_rmw("xchg", cell, arguments[1], "monotonic")

    return types.int64(array, types.int64), generate


@routine
def enter(flag: Ints) -> None:
    """Tell waiting threads that this one has just released the GIL."""
    _swap(flag, 0)


@routine
def leave(flag: Ints) -> None:
    """Wait, briefly, until the GIL is likely to be free."""
    for _ in range(_SPINS):
        if _swap(flag, 1) == 0:
            return
