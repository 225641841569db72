"""How many cores this process should use."""

import os

LIMIT_VARIABLE = "OMP_NUM_THREADS"


def usable_cores() -> int:
    """The cores that this process may run on, or its share of them if it is one of several workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get(LIMIT_VARIABLE, "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores
