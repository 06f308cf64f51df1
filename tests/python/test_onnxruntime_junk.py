"""Seeded junk in values, shapes, types and attributes: a node gives the Python API's bytes, or an error."""

import numpy as np
import pytest

import perceptops
from onnx_models import NODES, assert_same_bytes, expected_of, one_node_model, open_session, run_model
from sample_calls import node_sample

FLOATS = [np.nan, np.inf, -np.inf, -0.0, 6e4, -6e4, 1e-7]
INTEGERS = [-(2**31), -1, 0, 1, 7, 2**31 - 1]
ATTRIBUTES = [
    -1,
    0,
    1,
    2,
    3,
    0.5,
    -1e30,
    np.nan,
    np.inf,
    2**31,
    2**62,
    -(2**63),
    [],
    [1],
    [2, 3],
    [np.nan] * 3,
    "1",
]
TYPES = [np.float16, np.float32, np.float64, np.int8, np.int32, np.int64, np.bool_]

pytestmark = pytest.mark.parametrize("op_type", NODES)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw(op_type, rng):
    sizes = {"batch": pick(rng, [0, 1, 1, 2, 3]), "size": pick(rng, [0, 1, 7, 33, 130])}
    return node_sample(op_type, rng, dtype=np.float16 if rng.random() < 0.5 else np.float32, **sizes)


def test_junk_values(op_type):
    for dtype in (np.float32, np.float16):
        rng = np.random.default_rng(1)
        arrays, attributes = node_sample(op_type, rng, dtype=dtype)
        model, feeds = one_node_model(op_type, arrays, attributes, batched=False)
        session = open_session(model)
        for _ in range(25):
            arrays, _ = node_sample(
                op_type, rng, batch=pick(rng, [1, 3]), size=pick(rng, [1, 33, 130]), dtype=dtype
            )
            for array in arrays[:-1] if op_type.endswith("NMS") and arrays[-1].ndim == 1 else arrays:
                spoiled = rng.random(array.shape) < pick(rng, [0, 0, 0.02, 0.5])
                array[spoiled] = rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS, spoiled.sum())
            named = dict(zip(feeds, arrays, strict=True))
            try:
                expected = expected_of(op_type, arrays, attributes, perceptops)
            except ValueError as error:  # A level table that does not fit.
                with pytest.raises(Exception, match="Name:'plugin'") as caught:
                    session.run(None, named)
                assert str(error).partition(": ")[2] in str(caught.value)
            else:
                assert_same_bytes(session.run(None, named), expected)


def spoil_attribute(op_type, arrays, attributes, rng):
    if names := [spec.name for spec in NODES[op_type].attributes]:
        attributes[pick(rng, names)] = pick(rng, ATTRIBUTES)


def spoil_shape(op_type, arrays, attributes, rng):
    position = rng.integers(len(arrays))
    shape = list(arrays[position].shape)
    axis = rng.integers(len(shape))
    shape[axis : axis + 1] = pick(
        rng, [[], [0], [1], [shape[axis] + 1], [shape[axis], 1], [shape[axis], *[1] * 8]]
    )
    arrays[position] = np.resize(arrays[position], shape)


def spoil_type(op_type, arrays, attributes, rng):
    position = rng.integers(len(arrays))
    arrays[position] = arrays[position].astype(pick(rng, TYPES))


@pytest.mark.parametrize("spoil", [spoil_attribute, spoil_shape, spoil_type])
def test_junk_nodes(op_type, spoil):
    rng = np.random.default_rng([2, list(NODES).index(op_type)])
    for trial in range(12):
        arrays, attributes = draw(op_type, rng)
        spoil(op_type, arrays, attributes, rng)
        model, feeds = one_node_model(op_type, arrays, attributes, batched=trial % 2 == 0)
        try:
            actual = run_model(model, feeds)
        except Exception as error:
            assert op_type in str(error)
            assert "'plugin'" in str(error) or "(plugin)" in str(error)
        else:
            assert_same_bytes(actual, expected_of(op_type, arrays, attributes, perceptops))
