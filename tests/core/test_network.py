import numpy as np
import pytest

from trackline.core.compiler.dense import dense, dense_rows, log
from trackline.core.compiler.jit import lean_kernel


@lean_kernel
def both(layer, x, single, batched, floor):
    for row in range(len(x)):
        dense(layer, x[row], single[row], floor)
    dense_rows(layer, x, batched, len(x), floor)


@pytest.mark.parametrize(("inputs", "outputs", "floor"), [(1, 16, 0.0), (37, 96, -np.inf), (48, 128, 0.0)])
def test_layers_equal_numpy(inputs, outputs, floor):
    rng = np.random.default_rng(0)
    layer, x = rng.normal(size=(inputs + 1, outputs)).astype("f4"), rng.normal(size=(8, inputs + 3)).astype("f4")
    results = np.zeros((2, 8, outputs + 1), "f4")
    both(layer, x, *results, floor)
    expected = np.maximum(x[:, :inputs] @ layer[:-1] + layer[-1], floor)
    assert np.allclose(results[..., :-1], expected, atol=1e-4)
    assert not results[..., -1].any()


def test_log_is_the_natural_logarithm():
    values = np.geomspace(1e-6, 1e6, 500, dtype=np.float32)
    assert np.allclose([logarithm(value) for value in values], np.log(values), rtol=1e-6, atol=1e-6)


@lean_kernel
def logarithm(x):
    return log(x)
