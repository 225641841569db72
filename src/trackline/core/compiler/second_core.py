"""Compiles part of the loop in a second process, which leaves it in the disk cache. Threads would wait for the GIL."""

import inspect
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from trackline.cpus import usable_cores

_PROGRAM = """
import importlib, os, pickle, sys
module, name, signature = pickle.load(sys.stdin.buffer)
getattr(importlib.import_module(module), name).compile(signature)
os._exit(0)
"""
_PATIENCE = 60  # seconds


class SecondCore:
    """Compiles the stages that one routine calls, once per process. If it cannot, they are just not in the cache."""

    def __init__(self, routine: Any) -> None:
        self.routine = routine
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, kinds: dict[str, Any]) -> None:
        """Begin, given the Numba type of each of the routine's parameters by name."""
        is_python = Path(sys.executable or "").name.lower().startswith("python")  # and not a packaged program
        if self._process or not is_python or usable_cores() < 2:
            return
        function = self.routine.py_func
        signature = tuple(kinds[name] for name in inspect.signature(function).parameters)
        with suppress(OSError), tempfile.TemporaryFile() as job:
            pickle.dump((function.__module__, function.__name__, signature), job)
            job.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM],
                stdin=job,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            )

    def finish(self) -> None:
        """Wait for the process, if there is one."""
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_PATIENCE)
            self._process.kill()
