"""Compiling and its cache, both with Numba's internals and through its public API alone."""

import math
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytest
from numba.core.event import install_recorder

from tests.scenes import B, ids_of
from trackline import Tracker
from trackline.core.compiler.jit import _PLAIN, kernel, lean_kernel
from trackline.core.scene import box_of, set_offer
from trackline.trackers.presets.gnn import Gnn

KERNEL = """
from trackline.core.compiler.jit import lean_kernel

@lean_kernel
def double(x):
    return 2 * x
"""

PROGRAM = """
import importlib, pathlib, resource, typing
import numpy as np
import kernels
from trackline.core.compiler.jit import lean_kernel, specialise

def files():
    return list(pathlib.Path("cache").rglob("*.nb?"))

def loaded_from_disk():
    double = importlib.reload(kernels).double
    assert double(4) == 8
    return bool(double.stats.cache_hits)

class Mine(typing.NamedTuple):
    values: np.ndarray

@lean_kernel
def length(part):
    return len(part.values)

assert specialise(length, Mine(np.zeros(1)))(Mine(np.zeros(3))) == 3
assert not files(), "code for a user's class was kept"
assert [loaded_from_disk(), loaded_from_disk()] == [False, True]
for size in (0, 40):
    for file in files():
        file.write_bytes(file.read_bytes()[:size])
    assert [loaded_from_disk(), loaded_from_disk()] == [False, True], size
for file in files():
    file.write_bytes(b"")
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # as on a full disk
assert [loaded_from_disk(), loaded_from_disk()] == [False, False]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize("plain", ["0", "1"])
def test_a_cache_that_is_empty_cut_or_unwritable_costs_only_time(plain, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL)
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"TRACKLINE_PLAIN_NUMBA": plain, "NUMBA_CACHE_DIR": "cache"}
    run = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


@kernel
def slow_pair(steps):
    total = 0.0
    for step in range(steps):
        total += np.sqrt(step + total)
    return np.empty(int(total < 0)), np.empty(2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_ctrl_c_inside_a_kernel_is_a_keyboard_interrupt():
    slow_pair(1)
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            while True:
                slow_pair(10**7)
    finally:
        signal.signal(signal.SIGVTALRM, usual)


class Always(NamedTuple):
    cost: np.ndarray


class Never(NamedTuple):
    unused: np.ndarray
    cost: np.ndarray


class Wrapper(NamedTuple):
    inner: Any

    def reach(self, track):
        return box_of(track)

    def offer(self, scene):
        for k in range(scene.state[0].pairs):
            set_offer(scene.offers[k], scene.pairs[k], 0, self.inner.cost[0], 1.0)
        return scene.state[0].pairs

    def review(self, scene):
        pass


def test_matchers_that_differ_only_in_a_nested_part_each_get_their_own_code():
    for inner, second_id in ((Never(np.zeros(1), np.full(1, 2.0)), -1), (Always(np.zeros(1)), 1)):

        @dataclass(frozen=True, kw_only=True)
        class Mine(Gnn):
            def matcher(self, look_width, inner=inner):
                return Wrapper(inner)

        assert ids_of(Tracker(Mine()), [[B]] * 2) == [[1], [second_id]]


@lean_kernel
def swap_corners(values, signed, unsigned):
    first, last = values[0, unsigned], values[signed, -1]
    values[0, unsigned], values[signed, -1] = last, first
    return min(first, 2.5, last), max(signed, unsigned)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::2, ::-1]])
def test_lean_code_indexes_and_compares_as_python_does(view):
    compiled, plain = (np.arange(20, dtype=np.int32).reshape(4, 5)[view] for _ in range(2))
    assert swap_corners(compiled, -1, np.uint8(3)) == swap_corners.py_func(plain, -1, np.uint8(3))
    assert np.array_equal(compiled, plain)


@lean_kernel
def arithmetic(x, n, values):
    if n < 1:
        raise ValueError("no power")
    total = 0.0
    for place, (a, b) in enumerate(zip(values, values[::-1])):
        total += place * a // b + math.hypot(a, b) % x
    return total, x**n, n**2 // 3, divmod(x, 0.75), round(x), values[1:].sum()


def test_lean_code_has_pythons_arithmetic():
    values = np.array([3.0, -4.0, 12.0])
    assert arithmetic(2.5, 3, values) == arithmetic.py_func(2.5, 3, values)
    with pytest.raises(ValueError, match="no power"):
        arithmetic(2.5, 0, values)


@pytest.mark.skipif(_PLAIN, reason="only tested versions of Numba share stages")
def test_another_matcher_compiles_only_its_own_stages():
    def compiled_for(cost):
        @dataclass(frozen=True, kw_only=True)
        class Mine(Gnn):
            def matcher(self, look_width):
                return Wrapper(Always(cost))

        with install_recorder("numba:compile") as recorder:
            assert ids_of(Tracker(Mine()), [[B]] * 2) == [[1], [1]]
        return {event.data["dispatcher"].py_func.__name__ for _, event in recorder.buffer}

    compiled_for(np.zeros(1))
    second = compiled_for(np.zeros(1, np.float32))
    assert "offer" in second and not {"predict", "_match_and_correct", "assign"} & second


SHARED = """
from trackline.core.compiler.jit import inline_routine, lean_kernel, share_compiling, stage

@stage
def square(x):
    return x * x

@inline_routine
def late(x):
    return square(x)

@lean_kernel
def whole(offset, x):
    return offset + late(x)

share_compiling(whole, late)
"""


@pytest.mark.skipif(_PLAIN, reason="only tested versions of Numba share stages")
@pytest.mark.parametrize(("python", "hits"), [(sys.executable, 1), ("/nowhere/python", 0)])
def test_a_second_process_compiles_the_late_stages_if_it_can(python, hits, tmp_path):
    (tmp_path / "shared.py").write_text(SHARED)
    program = f"""
import sys, shared, trackline.core.compiler.second_core as module
module.usable_cores, sys.executable = lambda: 2, {python!r}
print(shared.whole(1, 3.0), len(shared.square.stats.cache_hits))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache"}
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == (f"10.0 {hits}\n", "")
