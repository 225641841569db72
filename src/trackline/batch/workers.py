"""Runs jobs in this process or in worker processes, and reports how each ended."""

import io
import logging
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from typing import Any

from trackline.batch.job import Job
from trackline.cpus import LIMIT_VARIABLE, usable_cores
from trackline.errors import InputError, MissingExtraError
from trackline.io.guard import Guard

ATTEMPTS = 3
"""How often a job is started if its worker dies."""
LOST = f"its worker died {ATTEMPTS} times, perhaps for lack of memory: try fewer --jobs"

_THREAD_LIMITS = (LIMIT_VARIABLE, "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "OPENCV_FOR_THREADS_NUM")

Task = tuple[Job, Guard]


@dataclass(frozen=True)
class Outcome:
    """How a job ended, and what it said. `bad_input` marks an error that the user can cure."""

    job: Job
    error: str | None = None
    bad_input: bool = False
    messages: tuple[str, ...] = ()
    warned: bool = False


def attempt(job: Job, guard: Guard) -> Outcome:
    """Run a job. Its failure is part of the outcome, unless every other job would fail alike."""
    log, warnings = logging.getLogger("trackline"), BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    log.addHandler(warnings)
    try:
        job.run(guard)
    except MissingExtraError:
        raise
    except (InputError, OSError) as error:
        return Outcome(job, str(error), isinstance(error, InputError | FileNotFoundError))
    except Exception as error:
        return Outcome(job, f"{type(error).__name__}: {error}", messages=(traceback.format_exc(),))
    finally:
        log.removeHandler(warnings)
    if warnings.buffer and not log.hasHandlers():  # as Python does for a program that has set up no logging
        print(*(record.getMessage() for record in warnings.buffer), sep="\n", file=sys.stderr)
    return Outcome(job, warned=bool(warnings.buffer))


def attempt_quietly(job: Job, guard: Guard) -> Outcome:
    """`attempt` in a worker, whose messages go back with the outcome."""
    log, said = logging.getLogger("trackline"), io.StringIO()
    handler = logging.StreamHandler(said)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with redirect_stderr(said):
            outcome = attempt(job, guard)
    finally:
        log.removeHandler(handler)
    return replace(outcome, messages=(*said.getvalue().splitlines(), *outcome.messages))


def run_here(tasks: Sequence[Task]) -> Generator[Outcome, None, None]:
    """One job after another, in this process."""
    for job, guard in tasks:

        def name(record: logging.LogRecord, source: object = job.source) -> bool:
            if record.name != "trackline.core.compiler.jit":
                record.msg, record.args = about(source, record.getMessage()), None
            return True

        handlers = list(logging.getLogger("trackline").handlers)
        for handler in handlers:
            handler.addFilter(name)
        try:
            outcome = attempt(job, guard)
        finally:
            for handler in handlers:
                handler.removeFilter(name)
        yield outcome


def about(source: object, message: str) -> str:
    """A message that names its file once."""
    return message if str(source) in message else f"{source}: {message}"


def run_on_workers(tasks: Sequence[Task], workers: int) -> Generator[Outcome, None, None]:
    """Run the jobs in so many processes. Each process has a pool of its own, so its death restarts only its own job."""
    threads = max(1, usable_cores() // workers)
    waiting = [(task, 1) for task in reversed(tasks)]
    idle: list[ProcessPoolExecutor] = []
    busy: dict[Future[Outcome], tuple[ProcessPoolExecutor, Task, int]] = {}
    stopped, stop = multiprocessing.Pipe(duplex=False)
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                context = multiprocessing.get_context("spawn")  # Polars and Numba do not survive a fork
                pool = idle.pop() if idle else ProcessPoolExecutor(1, context, _start_worker, (threads, stopped))
                task, tries = waiting.pop()
                busy[pool.submit(attempt_quietly, *task)] = pool, task, tries
            # Once Polars is loaded, Ctrl-C does not break an endless wait.
            for future in wait(busy, 0.2, FIRST_COMPLETED).done:
                pool, task, tries = busy.pop(future)
                if not isinstance(future.exception(), BrokenProcessPool):
                    idle.append(pool)
                    yield future.result()
                elif tries < ATTEMPTS:
                    waiting.append((task, tries + 1))
                else:
                    yield Outcome(task[0], LOST)
    finally:
        stop.close()
        for pool in idle + [pool for pool, _, _ in busy.values()]:
            pool.shutdown()


def _start_worker(threads: int, stopped: Any) -> None:
    def leave() -> None:
        try:
            stopped.recv()
        finally:  # the pipe has closed: the run is over, interrupted or killed
            os._exit(0)

    os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(threads)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave, daemon=True).start()
