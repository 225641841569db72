"""Polars waits for ever in a process that was forked after its threads had started. This makes that an error."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

_POOL_THREAD = re.compile(r"polars-\d|async-executor")

_parent_has_threads = _threads_are_lost = False


def check_polars_works() -> None:
    """Call this before Polars reads, writes or queries anything."""
    if _threads_are_lost:
        raise RuntimeError(
            "this process was forked after its parent had read or written a table, and Polars would wait for ever "
            'here: start the workers with multiprocessing.get_context("spawn"), or use trackline.track_files'
        )


def _before_fork() -> None:
    global _parent_has_threads
    if "polars" not in sys.modules or _parent_has_threads:
        return
    threads = list(Path("/proc/self/task").glob("*/comm"))
    _parent_has_threads = not threads  # where threads cannot be listed, assume the worst
    for thread in threads:
        with suppress(OSError):  # it has just ended
            _parent_has_threads |= bool(_POOL_THREAD.match(thread.read_text(errors="replace")))


def _in_child() -> None:
    global _threads_are_lost
    _threads_are_lost = _parent_has_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
