"""How many cores this process should use, and loading code on one of them while the others read a video."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

LIMIT_VARIABLE = "OMP_NUM_THREADS"
_SWITCH_INTERVAL = 5e-5  # seconds


def usable_cores() -> int:
    """The cores that this process may run on, or its share of them if it is one of several workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get(LIMIT_VARIABLE, "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


@contextmanager
def sharing_the_gil() -> Iterator[None]:
    """Hand the GIL over quickly. At Python's usual 5 ms, an import keeps a decoder waiting at every frame."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        yield
    finally:
        if interval > 2 * _SWITCH_INTERVAL:  # else another thread got here first, and will put it back
            sys.setswitchinterval(interval)


@contextmanager
def preloading(*later: str | Callable[[], object]) -> Iterator[None]:
    """Import these modules, and call these functions, on another thread while the block runs.

    The block must not import the same libraries. A failure is left for the code that needs them to meet.
    """

    def load() -> None:
        with sharing_the_gil(), suppress(Exception):
            for each in later:
                import_module(each) if isinstance(each, str) else each()

    thread = threading.Thread(target=load if usable_cores() > 1 else None, name="trackline-load")
    thread.start()
    try:
        yield
    finally:
        thread.join()
