"""Runs jobs on a Ray cluster whose nodes see the same files as this machine. Ray does all the scheduling."""

import logging
import os
import socket
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from trackline.batch.job import MODELS_VARIABLE, Job
from trackline.batch.workers import ATTEMPTS, LOST, Outcome, Task, attempt_quietly
from trackline.errors import InputError, require
from trackline.io.guard import Guard

_IN_FLIGHT = 2000  # jobs handed to Ray at one time
_PATIENCE = 10  # seconds
_GPU_SHARE = 0.5  # one job decodes while the other infers


def run_on_ray(tasks: Sequence[Task], address: str, *, gpu: bool, most: int | None) -> Generator[Outcome, None, None]:
    """Run at `most` so many jobs at a time. With `gpu`, each asks for a share of one if the cluster has any."""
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
