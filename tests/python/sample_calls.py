"""The one table of sample calls: valid inputs and attributes for each operator, as functions and as nodes.

A row takes a generator, a batch, a size and the type of the inputs that may have 16 bits. It gives arrays in
the order of the operator's inputs, and attributes by the operator's names.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import perceptops
from perceptops._operators import NODES, OPERATORS

LEVELS = [(9, 12), (5, 6), (3, 3)]
RANGE = [0.0, -4.0, -3.0, 8.0, 4.0, 1.0]

CALLS = {}


def row(make):
    CALLS[make.__name__] = make
    return make


def corners(rng, *shape):
    low = rng.uniform(0, 60, (*shape, 2))
    return np.concatenate([low, low + rng.uniform(8, 40, (*shape, 2))], -1)


def attention_inputs(rng, batch, queries=6, heads=2, channels=8, points=3, levels=LEVELS):
    sizes = [height * width for height, width in levels]
    samples = (batch, queries, heads, len(levels), points)
    return [
        rng.standard_normal((batch, sum(sizes), heads, channels), np.float32),
        np.int64(levels),
        np.cumsum([0, *sizes[:-1]]),
        rng.uniform(-0.2, 1.2, (*samples, 2)).astype(np.float32),
        rng.random(samples, np.float32),
    ]


@row
def nms(rng, batch, size, dtype):
    arrays = [corners(rng, batch, size).astype(dtype), rng.random((batch, size, 3)).astype(dtype)]
    return arrays, {"score_threshold": 0.3, "iou_threshold": 0.45, "max_output_boxes": 20}


@row
def head_nms(rng, batch, size, dtype):
    (boxes, scores), attributes = nms(rng, batch, size, dtype)
    return [np.concatenate([boxes, scores], 2).swapaxes(1, 2).copy()], attributes


@row
def nvidia_batched_nms(rng, batch, size, dtype):
    (boxes, scores), attributes = nms(rng, batch, size, dtype)
    return [boxes[:, :, None] / 80, scores], {**attributes, "num_classes": 3, "max_candidates_per_class": 12}


@row
def mmdeploy_batched_nms(rng, batch, size, dtype):
    arrays, attributes = nvidia_batched_nms(rng, batch, size, dtype)
    return arrays, {**attributes, "return_index": True}


@row
def onnx_nms(rng, batch, size, dtype):
    (boxes, scores), _ = nms(rng, batch, size, dtype)
    return [boxes, scores.swapaxes(1, 2).copy()], {"max_output_boxes_per_class": 9, "iou_threshold": 0.45}


@row
def topk(rng, batch, size, dtype):
    return [rng.normal(size=(batch, size + 4, 3)).astype(dtype)], {"k": 4, "largest": True, "axis": 1}


@row
def deformable_attention(rng, batch, size, dtype, levels=3, index=np.int32):
    value, shapes, starts, locations, weights = attention_inputs(
        rng, batch, size, channels=16, points=4, levels=[*LEVELS, (2, 1)][:levels]
    )
    floats = [x.astype(dtype) for x in (value, locations, weights / 4)]
    return [floats[0], shapes.astype(index), starts.astype(index), *floats[1:]], {}


@row
def fused_deformable_attention(rng, batch, size, dtype):
    value, shapes, starts = deformable_attention(rng, batch, size, dtype)[0][:3]
    samples = (batch, size, value.shape[2], 12)
    floats = [rng.random((batch, size, 1, 4)), rng.normal(0, 3, (*samples, 2)), rng.normal(size=samples)]
    arrays = [value, shapes, starts, *(x.astype(dtype) for x in floats)]
    return arrays, {"points_per_level": [3, 6, 3], "offset_scale": 0.75}


@row
def voxelize(rng, batch, size, _dtype):
    points = rng.uniform([-1, -5, -3, 0], [9, 5, 1, 1], (batch, size, 4)).astype(np.float32)
    return [points, rng.integers(size // 2, size + 1, batch, np.int32)], {
        "point_cloud_range": RANGE,
        "voxel_size": [1.0, 1.0, 4.0],
        "max_voxels": 40,
        "max_points_per_voxel": 3,
        "num_features": 10,
    }


@row
def flatten_concat(rng, batch, size, dtype):
    return [rng.normal(size=(batch, channels, size, 3)).astype(dtype) for channels in (2, 1, 5)], {"axis": 1}


@row
def pillar_scatter(rng, batch, size, dtype):
    return [
        rng.normal(size=(batch, size, 5)).astype(dtype),
        rng.integers(-1, 8, (batch, size, 4), np.int32),
        rng.integers(size // 2, size + 1, batch, np.int32),
    ], {"dense_shape": [7, 8]}


@row
def unbatched_pillar_scatter(rng, _batch, size, dtype):
    (features, coords, count), attributes = pillar_scatter(rng, 1, size, dtype)
    return [features[0], coords[0], count], attributes


def rotated_boxes(rng, *shape):
    return rng.uniform([0, 0, 8, 8, -4], [40, 40, 40, 20, 4], (*shape, 5))


@row
def rotated_iou(rng, batch, _size, dtype):
    return [rotated_boxes(rng, batch).astype(dtype) for _ in "ab"], {"aligned": True}


@row
def nms_rotated(rng, batch, size, dtype):
    (_, scores), attributes = nms(rng, batch, size, dtype)
    return [rotated_boxes(rng, batch, size).astype(dtype), scores], attributes


CALLS["efficient_rotated_nms"] = nms_rotated


@row
def mmdeploy_rotated_nms(rng, batch, size, dtype):
    (boxes, scores), attributes = nms_rotated(rng, batch, size, dtype)
    return [boxes[:, :, None], scores], {**attributes, "num_classes": 3, "clip_boxes": False}


@row
def decode_boxes_3d(rng, batch, size, _dtype):
    return [rng.normal(size=(batch, size, 3, width)).astype(np.float32) for width in (8, 28, 8)], {
        "point_cloud_range": RANGE,
        "anchors": [3.9, 1.6, 1.5, 0.0, 3.9, 1.6, 1.5, 1.57, 0.8, 0.6, 1.7, 0.0, 0.8, 0.6, 1.7, 1.57],
        "anchor_bottom_height": [-1.78, -0.6],
        "score_threshold": 0.6,
    }


class Sample(NamedTuple):
    function: Callable
    inputs: list

    def __call__(self, *inputs):
        """The results as a tuple, for these inputs or the sample's own."""
        results = self.function(*(inputs or self.inputs))
        return tuple(results) if isinstance(results, tuple) else (results,)


def _with_attributes(name, attributes):
    function, repeats = getattr(perceptops, name), OPERATORS[name].inputs[-1].repeated
    return lambda *inputs: function(inputs, **attributes) if repeats else function(*inputs, **attributes)


def samples(batch=2, seed=0):
    """A call of each operator that is a public function."""
    rng = np.random.default_rng(seed)
    rows = {
        name: make(rng, batch, 26, np.float32) for name, make in CALLS.items() if name in perceptops.__all__
    }
    return {
        name: Sample(_with_attributes(name, attributes), arrays)
        for name, (arrays, attributes) in rows.items()
    }


def node_sample(op_type, rng, *, batch=2, size=50, dtype=np.float32):
    """Its operator's row, in the node's order and spelling."""
    node = NODES[op_type]
    operator = OPERATORS[node.operator]
    arrays, given = CALLS[operator.name](rng, batch, size, dtype)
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
NAMES = list(samples())


def assert_same(results, expected, tolerance=0.0):
    """Types and shapes agree, integers exactly, and floats within the tolerance."""
    for result, wanted in zip(results, expected, strict=True):
        result, wanted = np.asarray(result), np.asarray(wanted)
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if tolerance and wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)
        else:
            assert result.tobytes() == wanted.tobytes(), f"{result} is not {wanted}"


def hard_float64_rows():
    """Rows that float32 cannot rank: close neighbours, values past its range, NaNs and both zeros."""
    rng = np.random.default_rng(1)
    special = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e300, 2e300, -1e300, 1e-300], 90)
    return np.stack([1 + rng.permutation(90) * 1e-15, special, rng.standard_normal(90)])
