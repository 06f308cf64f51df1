"""The Python API against the references, on shapes, attributes and junk values that Hypothesis draws."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import perceptops
import reference
from operators import quiet

FLOATS = [np.float32, np.float16, ml_dtypes.bfloat16]
JUNK_FLOATS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 3e38, -3e38, 1e-42]
JUNK_INTEGERS = [-(2**31), -1, 65536, 2**31 - 1]

seeded = settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
sizes = st.integers(0, 3)


class Values:
    """Fills arrays from one drawn seed, which is far quicker than drawing each element."""

    def __init__(self, seed, junk, coarse):
        self.rng, self.junk, self.coarse = np.random.default_rng(seed), junk, coarse
        self.description = f"Values({seed}, {junk}, {coarse})"

    def __repr__(self):
        return self.description

    def _spoiled(self, array, junk):
        return np.where(self.rng.random(array.shape) < self.junk, self.rng.choice(junk, array.shape), array)

    @quiet
    def floats(self, shape, low, high, dtype=np.float32, junk=JUNK_FLOATS):
        array = self.rng.uniform(low, high, shape)
        return self._spoiled(np.round(array * 4) / 4 if self.coarse else array, junk).astype(dtype)

    def integers(self, shape, low, high, dtype=np.int32):
        return self._spoiled(self.rng.integers(low, high + 1, shape), JUNK_INTEGERS).astype(dtype)


values = st.builds(Values, st.integers(0, 2**32), st.sampled_from([0, 0.05, 0.7]), st.booleans())


def check(name, *inputs, tolerance=0.0, **attributes):
    """Integers must be equal. Floats may differ by the tolerance, and then by one rounding."""
    got, expected = (getattr(module, name)(*inputs, **attributes) for module in (perceptops, reference))
    if not isinstance(expected, tuple):
        got, expected = (got,), (expected,)
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if tolerance == 0 or ours.dtype.kind == "i":
            assert ours.tobytes() == theirs.tobytes(), f"\n{ours}\nis not\n{theirs}"
        else:
            step = float(ml_dtypes.finfo(ours.dtype).eps)
            np.testing.assert_allclose(
                ours.astype(np.float64), theirs.astype(np.float64), rtol=tolerance + step, atol=tolerance
            )


@seeded
@given(values, st.data(), st.sampled_from([*FLOATS, np.float64, np.int32, np.int64]), st.booleans())
def test_topk(values, data, dtype, largest):
    shape = list(data.draw(array_shapes(min_side=0, max_side=4, max_dims=4)))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    shape[axis] = data.draw(st.integers(1, 700))
    x = (
        values.integers(shape, -50, 50, dtype)
        if np.dtype(dtype).kind == "i"
        else values.floats(shape, -2, 2, dtype)
    )
    check("topk", x, data.draw(st.integers(1, shape[axis])), axis=axis, largest=largest)


nms_options = st.fixed_dictionaries(
    {},
    optional={
        "score_threshold": st.sampled_from([0, 0.1, 0.5, 0.75, 1]),
        "iou_threshold": st.sampled_from([0, 0.2, 0.5, 1]),
        "max_output_boxes": st.integers(1, 60),
        "max_candidates": st.integers(1, 80),
        "background_class": st.integers(0, 3),
        "class_agnostic": st.booleans(),
        "sigmoid": st.booleans(),
        "box_format": st.sampled_from(["corners", "center"]),
    },
)


@seeded
@given(values, st.data(), st.tuples(sizes, st.integers(0, 70), st.integers(0, 4)), nms_options)
def test_nms(values, data, shape, options):
    batch, anchor_count, class_count = shape
    dtype = data.draw(st.sampled_from(FLOATS))
    box_types = st.sampled_from([dtype, np.float32])
    per_class = data.draw(st.sampled_from([(), (1,), (class_count,)]))
    boxes = values.floats((batch, anchor_count, *per_class, 4), -1, 2, data.draw(box_types))
    anchor_batch = data.draw(st.sampled_from([None, 1, batch]))
    if anchor_batch is not None:
        options["anchors"] = values.floats((anchor_batch, anchor_count, 4), 0, 2, data.draw(box_types))
    check("nms", boxes, values.floats(shape, -0.5, 1.5, dtype), tolerance=1e-5, **options)


levels = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=4)


def attention_inputs(values, data, levels, starts, pixels):
    batch, queries, heads, points = (data.draw(st.sampled_from([2, 1, 3, 5, 0])) for _ in range(4))
    dtype = data.draw(st.sampled_from(FLOATS))
    floats, integers = st.sampled_from([dtype, np.float32]), st.sampled_from([np.int32, np.int64])
    samples = (batch, queries, heads, len(levels), points)
    return (
        values.floats((batch, pixels, heads, data.draw(st.integers(0, 40))), -1, 1, dtype, junk=[0]),
        np.array(levels, data.draw(integers)).reshape(-1, 2),
        np.array(starts, data.draw(integers)),
        values.floats((*samples, 2), -0.3, 1.3, data.draw(floats)),
        values.floats(samples, -1, 1, data.draw(floats), junk=[0]),
    )


@seeded
@given(values, st.data(), levels)
def test_deformable_attention(values, data, levels):
    *starts, pixels = np.cumsum([0, *(height * width for height, width in levels)])
    check("deformable_attention", *attention_inputs(values, data, levels, starts, pixels), tolerance=1e-5)


table_entries = st.integers(-1, 9) | st.sampled_from(JUNK_INTEGERS)


@seeded
@given(values, st.data(), table_entries, table_entries, table_entries)
def test_a_junk_level_works_if_it_fits_and_is_refused_if_not(values, data, height, width, start):
    inputs = attention_inputs(values, data, [(height, width)], [start], 30)
    fits = min(height, width, start) >= 0 and start + height * width <= 30
    has_output = 0 not in (*inputs[4].shape[:3], inputs[0].shape[3])
    if fits or not has_output:
        check("deformable_attention", *inputs, tolerance=1e-5)
    else:
        with pytest.raises(
            ValueError, match="deformable_attention: spatial_shapes: expected levels that fit"
        ):
            perceptops.deformable_attention(*inputs)


@seeded
@given(
    values,
    st.data(),
    st.tuples(sizes, st.integers(0, 300), st.integers(3, 7)),
    st.lists(st.sampled_from([0.001, 0.16, 0.25, 0.8, 2]), min_size=3, max_size=3),
    st.fixed_dictionaries({"max_voxels": st.integers(1, 60), "max_points_per_voxel": st.integers(1, 40)}),
)
def test_voxelize(values, data, shape, voxel_size, limits):
    check(
        "voxelize",
        values.floats(shape, -1.2, 1.2),
        values.integers(shape[:1], 0, shape[1]) if data.draw(st.booleans()) else None,
        point_cloud_range=[-1, -0.75, -1, 1, 1, 1.125],
        voxel_size=voxel_size,
        num_features=data.draw(st.none() | st.integers(1, shape[2] + 6)),
        tolerance=1e-5,
        **limits,
    )


@seeded
@given(
    values,
    sizes,
    st.lists(array_shapes(min_dims=0, min_side=0, max_side=7), min_size=1, max_size=12),
    st.sampled_from([*FLOATS, np.float64]),
    st.integers(1, 3),
)
def test_flatten_concat(values, batch, shapes, dtype, axis):
    check("flatten_concat", [values.floats((batch, *shape), -9, 9, dtype) for shape in shapes], axis=axis)


@seeded
@given(
    values,
    st.tuples(sizes, st.integers(0, 50), st.integers(0, 20)),
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    st.sampled_from(FLOATS),
)
def test_pillar_scatter(values, shape, dense_shape, dtype):
    coords = values.integers((*shape[:2], 4), 0, max(dense_shape))
    count = values.integers(shape[:1], 0, shape[1])
    check("pillar_scatter", values.floats(shape, -9, 9, dtype), coords, count, dense_shape=dense_shape)


@seeded
@given(
    values,
    st.tuples(sizes, st.integers(0, 6), st.integers(0, 6)),
    st.integers(1, 4),
    st.fixed_dictionaries(
        {},
        optional={
            "score_threshold": st.sampled_from([0.1, 0.5, 0.9, 1]),
            "dir_offset": st.sampled_from([0.1, -1.1]),
            "dir_limit_offset": st.just(0.5),
            "num_dir_bins": st.integers(1, 4),
        },
    ),
)
def test_decode_boxes_3d(values, grid, classes, options):
    slots = 2 * classes
    check(
        "decode_boxes_3d",
        values.floats((*grid, slots * classes), -5, 3),
        values.floats((*grid, slots * 7), -2, 2, junk=[np.nan, np.inf, -np.inf]),
        values.floats((*grid, slots * 2), -1, 1),
        point_cloud_range=[0, -4, -3, 7, 4, 1],
        anchors=values.rng.uniform(0.5, 4, slots * 4),
        anchor_bottom_height=values.rng.uniform(-2, 0, classes),
        tolerance=1e-5,
        **options,
    )
