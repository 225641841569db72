"""The batch runner: many files on every core or a cluster, with failures named at the end and finished work kept."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from trackline.batch.inputs import Input, find_inputs
from trackline.batch.job import Job
from trackline.batch.workers import Outcome, Task, about, run_here, run_on_ray, run_on_workers
from trackline.checks import Jobs, check
from trackline.cpus import usable_cores
from trackline.errors import InputError
from trackline.io.guard import Guard, exclusive
from trackline.io.kinds import TABLE_SUFFIXES, VIDEO_SUFFIXES
from trackline.io.output import PathLike
from trackline.progress import progress

_FILE_SUFFIXES = (*VIDEO_SUFFIXES, *TABLE_SUFFIXES, ".html", ".htm")
_LIGHT_BYTES = 50_000_000  # of detection files: these are tracked sooner than workers would start

_log = logging.getLogger(__name__)


class Batch:
    """The jobs of one command over many inputs.

    Parameters
    ----------
    sources
        The files and folders that the user named.
    folders
        The folder for each kind of output, by the name of its option, such as ``out``. None leaves that output out.
    stills
        Whether each picture is an input of its own, rather than a frame of its folder.
    """

    def __init__(
        self, sources: Sequence[PathLike], folders: Mapping[str, PathLike | None], *, stills: bool = False
    ) -> None:
        self._folders = {name: Path(folder) for name, folder in folders.items() if folder is not None}
        self.inputs = find_inputs(sources, stills=stills, leave=self._folders.values())
        self.jobs: list[Job] = []
        for name, folder in self._folders.items():
            if name != "out" and folder.suffix.lower() in _FILE_SUFFIXES and not folder.is_dir():
                raise InputError(f"with a folder of outputs --{name} names a folder, as in --{name} {folder.stem}")

    def add(
        self, function: Callable[..., object], item: Input, suffixes: Mapping[str, str], arguments: Mapping[str, Any]
    ) -> None:
        """Add the job that calls `function` on `item`, and writes a file of the given suffix in each folder."""
        outputs = {name: item.output(folder, suffixes[name]) for name, folder in self._folders.items()}
        self.jobs.append(Job(function, item.path, outputs, arguments, self._folders["out"]))


def run_batch(
    command: str,
    jobs: Sequence[Job],
    *,
    workers: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    protect: bool = False,
    discard: bool = False,
    models: Sequence[str] = (),
    light: bool = False,
) -> None:
    """Run the jobs that are not finished. If any fail, raise one error that names them once the rest are done.

    Parameters
    ----------
    command
        The command's name, for the records.
    workers
        Jobs at a time; by default one per core, or just one on a GPU, where each would load its own model.
    ray
        The address of a Ray cluster to run them on.
    overwrite
        Redo every job.
    protect
        Fail a job, rather than set aside a file that is in its way, such as one corrected since it was written.
    discard
        Delete such a file instead.
    models
        The names of the neural models that the jobs load, if any. These may run on a GPU.
    light
        Whether the jobs only read tables, so that a small batch is quicker without workers.
    """
    workers = check("--jobs", workers, Jobs | None)
    _check_outputs(jobs)
    tasks: list[Task] = []
    failures = []
    for job in jobs:
        guard = Guard(command, (job.source,), job.key(), discard)
        if not overwrite and all(map(guard.is_finished, job.outputs.values())):
            continue
        if protect and not overwrite and not job.has_format_1_record() and (why := guard.refusal(job.outputs.values())):
            failures.append(Outcome(job, why, True))
        else:
            tasks.append((job, guard))
    skipped, said, warned = len(jobs) - len(tasks) - len(failures), set(), []
    with ExitStack() as stack:
        for folder in {job.folder for job in jobs if job.folder}:
            stack.enter_context(exclusive(folder))
        for job in jobs:
            stack.callback(job.clean)
        outcomes = stack.enter_context(closing(_start(tasks, workers, ray, models, light)))
        for outcome in progress(outcomes, "Files", len(tasks)):
            for message in outcome.messages:
                if message not in said:
                    _log.info("%s", about(outcome.job.source, message))
            said = set(outcome.messages)
            failures += [outcome] if outcome.error else []
            warned += [str(outcome.job.source)] if outcome.warned else []
    _log.info("%d done, %d already finished, %d failed.", len(jobs) - skipped - len(failures), skipped, len(failures))
    if warned:
        _log.warning("These had warnings, so check them: %s", ", ".join(sorted(warned)))
    if failures:
        lines = sorted(f"  {about(failure.job.source, str(failure.error))}" for failure in failures)
        kind = InputError if all(failure.bad_input for failure in failures) else ChildProcessError
        raise kind("\n".join([f"{len(failures)} of {len(jobs)} files failed:", *lines]))


def _start(
    tasks: list[Task], workers: int | None, ray: str | None, models: Sequence[str], light: bool
) -> Generator[Outcome, None, None]:
    sizes = {job.source: job.size() for job, _ in tasks}
    tasks = sorted(tasks, key=lambda task: -sizes[task[0].source])  # a long file started last would leave cores idle
    if ray is not None and tasks:
        return run_on_ray(tasks, ray, gpu=bool(models), most=workers)
    if workers is None:
        workers = 1 if (light and sum(sizes.values()) < _LIGHT_BYTES) or _on_gpu(models) else usable_cores()
    workers = min(workers, len(tasks))
    return run_on_workers(tasks, workers) if workers > 1 else run_here(tasks)


def _on_gpu(models: Sequence[str]) -> bool:
    """Whether any of these models would be loaded onto a GPU. Those of the hub run in PyTorch, and the rest in ONNX."""
    if any(name.startswith("hf:") for name in models) and find_spec("torch"):
        import torch

        return torch.cuda.is_available()
    if models:
        from trackline.detect.neural.network import gpu_providers

        return bool(gpu_providers())
    return False


def _check_outputs(jobs: Sequence[Job]) -> None:
    """Refuse outputs that would replace an input, lie under a file, or share a name."""
    outputs = [out for job in jobs for out in job.outputs.values()]
    sources = {_identity(job.source) for job in jobs if job.source.exists()}
    for out in outputs:
        if out.exists() and _identity(out) in sources:
            raise InputError(f"{out} is also an input: choose another folder for the output")
    for folder in {folder for out in outputs for folder in out.parents}:
        if folder.is_file():
            raise InputError(f"{folder} is a file: with several inputs, the output is a folder")
    for name, times in Counter(out.absolute() for out in outputs).most_common(1):
        if times > 1:
            raise InputError(f"{times} inputs would be written to {name}: rename them, or run them apart")


def _identity(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino
