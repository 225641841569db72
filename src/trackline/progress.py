"""A progress bar on a terminal's stderr, and silence anywhere else."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

listener: Callable[[str, int, float | None], None] | None = None
"""Set it to be called with the description, the items done and their total, in place of the bar."""

_bar = threading.Lock()


def progress(items: Iterable[T], description: str, total: float | None = None) -> Iterator[T]:
    """Yield `items` under a bar. Work nested in other work shows no second bar."""
    if not (listener or sys.stderr.isatty()) or not _bar.acquire(blocking=False):
        yield from items
        return
    try:
        if listener is not None:
            for done, item in enumerate(items):
                listener(description, done, total)
                yield item
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total=total, description=escape(description))
    finally:
        _bar.release()
