"""Valid calls of each operator, as functions and as nodes, from the files in `operators/`."""

from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules
from typing import NamedTuple

import numpy as np

import operators
import perceptops
from perceptops._operators import NODES, OPERATORS

FILES = {found.name: import_module(f"operators.{found.name}") for found in iter_modules(operators.__path__)}

FUNCTIONS = [name for name in FILES if name in perceptops.__all__]
NAMES = [name for name in FUNCTIONS if not OPERATORS[name].counted]
"""The functions whose results have a fixed size, so that they can be mapped, and replayed in a CUDA graph."""


class Sample(NamedTuple):
    function: Callable
    inputs: list
    reference: Callable

    def __call__(self, *inputs):
        """The results as a tuple, for these inputs or the sample's own."""
        return _as_tuple(self.function(*(inputs or self.inputs)))

    def expected(self):
        return _as_tuple(self.reference(*self.inputs))


def _as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def _sample_of(name, rng, batch):
    file = FILES[name]
    arrays, attributes = file.sample(rng, batch, 26, np.float32)
    as_list = OPERATORS[name].inputs[-1].repeated and not hasattr(file, "function")

    def bound(function):
        return lambda *inputs: function(inputs, **attributes) if as_list else function(*inputs, **attributes)

    return Sample(bound(getattr(file, "function", getattr(perceptops, name))), arrays, bound(file.reference))


def samples(batch=2, seed=0):
    """A call of each operator that is a public function."""
    return {name: _sample_of(name, np.random.default_rng(seed), batch) for name in FUNCTIONS}


def node_sample(op_type, rng, *, batch=2, size=50, dtype=np.float32):
    """Its operator's row, in the node's order and spelling."""
    node = NODES[op_type]
    operator = OPERATORS[node.operator]
    arrays, given = FILES[operator.name].sample(rng, batch, size, dtype)
    values = {**node.defaults, **given}
    if not operator.inputs[-1].repeated:
        named = {port.name: x for port, x in zip(operator.inputs, arrays, strict=False)}
        if op_type == "PerceptopsLabeledNMS":
            named |= {
                "scores": arrays[1][..., :1].copy(),
                "labels": rng.integers(-1, 3, (batch, size), np.int32),
            }
        # An input such as `thresholds` holds the attributes that it replaces.
        for port in node.inputs:
            if port.replaces and not port.optional and port.name not in named:
                named[port.name] = np.float32([values[name] for name in port.replaces])
        arrays = [named[port.name] for port in node.inputs if port.name in named]
    stated = [spec for spec in node.attributes if spec.field in given or not spec.optional]
    return arrays, {spec.name: _as_number(spec, values[spec.field]) for spec in stated}


def _as_number(spec, value):
    if spec.kind == "str":
        return spec.choices.index(value)
    return int(value) if spec.kind == "bool" else value


NMS = node_sample("EfficientNMS_TRT", np.random.default_rng(0))[1]


def assert_same(results, expected, tolerance=0.0):
    """Types and shapes agree, integers exactly, and floats within the tolerance."""
    for result, wanted in zip(results, expected, strict=True):
        result, wanted = np.asarray(result), np.asarray(wanted)
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if tolerance and wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)
        else:
            assert result.tobytes() == wanted.tobytes(), f"{result} is not {wanted}"


def widened(x):
    """Bytes and flags have no wider form."""
    return x.astype({"f": np.float64, "i": np.int64}.get(x.dtype.kind, x.dtype))


def hard_float64_rows():
    """Rows that float32 cannot rank: close neighbours, values past its range, NaNs and both zeros."""
    rng = np.random.default_rng(1)
    special = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e300, 2e300, -1e300, 1e-300], 90)
    return np.stack([1 + rng.permutation(90) * 1e-15, special, rng.standard_normal(90)])
