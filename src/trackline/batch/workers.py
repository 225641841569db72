"""Runs jobs in this process, in worker processes or on a Ray cluster, and reports how each ended."""

import io
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from trackline.batch.job import MODELS_VARIABLE, Job
from trackline.cpus import LIMIT_VARIABLE, usable_cores
from trackline.errors import InputError, MissingExtraError, require
from trackline.io.guard import Guard

ATTEMPTS = 3
"""How often a job is started if its worker dies."""
LOST = f"its worker died {ATTEMPTS} times, perhaps for lack of memory: try fewer --jobs"

_THREAD_LIMITS = (LIMIT_VARIABLE, "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "OPENCV_FOR_THREADS_NUM")
_IN_FLIGHT = 2000  # jobs handed to Ray at one time
_PATIENCE = 10  # seconds to reach a cluster
_GPU_SHARE = 0.5  # one job decodes while the other infers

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


def run_on_ray(tasks: Sequence[Task], address: str, *, gpu: bool, most: int | None) -> Generator[Outcome, None, None]:
    """Run at `most` so many jobs at a time, on nodes that see the same files as this machine.

    With `gpu`, each job asks for a share of one if the cluster has any.
    """
    require("ray")
    import ray

    if address != "auto" and not address.rpartition(":")[2].isdecimal():
        raise InputError(f"--ray is {address!r}: give a running cluster's HOST:PORT, or use --jobs for this machine")
    ours = not ray.is_initialized()
    running: dict[Any, Job] = {}
    try:
        if ours:
            _connect(ray, address)
        gpus = _GPU_SHARE if gpu and ray.cluster_resources().get("GPU") else 0
        # With max_calls=0 a worker outlives a GPU job, and its models stay loaded.
        remote = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=ATTEMPTS - 1, max_calls=0)(_attempt_in)
        waiting = list(reversed(tasks))
        while waiting or running:
            while waiting and len(running) < (most or _IN_FLIGHT):
                job, guard = waiting.pop()
                running[remote.remote(Path.cwd(), os.environ.get(MODELS_VARIABLE), job, guard)] = job
            [done], _ = ray.wait(list(running))
            job = running.pop(done)
            try:
                yield ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise ChildProcessError(
                    f"a Ray worker could not start the job ({error.cause}): every node needs trackline, "
                    "its extras, and the files under the same paths"
                ) from error
            except ray.exceptions.RayError:
                yield Outcome(job, LOST)
    finally:
        for reference in running:
            ray.cancel(reference, force=True)
        if ours:
            ray.shutdown()


def _connect(ray: Any, address: str) -> None:
    try:
        if address != "auto":  # Ray itself would go on trying for minutes
            place = urlsplit(f"//{address.rpartition('//')[2]}")
            socket.create_connection((place.hostname or "", place.port or 0), _PATIENCE).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Ray cluster answers at {address}: start one with `ray start --head`, and give its HOST:PORT"
        ) from error


def _attempt_in(folder: Path, models: str | None, job: Job, guard: Guard) -> Outcome:
    """Run a job in the user's working folder, and with the user's folder of models if there is one."""
    os.chdir(folder)
    environment = dict(os.environ)
    os.environ.update({} if models is None else {MODELS_VARIABLE: models})
    try:
        return attempt_quietly(job, guard)
    finally:  # the worker may serve another run next
        os.environ.pop(MODELS_VARIABLE, None)
        os.environ.update(environment)
