"""What the Python functions add to the kernels: conversions, unbatched calls, errors and threads."""

import math
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import perceptops
from operators import RANGE
from operators.deformable_attention import LEVELS
from perceptops import _native
from sample_calls import FILES, FUNCTIONS, NAMES, assert_same, hard_float64_rows, samples, widened

GRID = {"point_cloud_range": RANGE, "voxel_size": (1, 1, 2), "max_voxels": 14, "max_points_per_voxel": 3}


def strided(x):
    return np.repeat(x[::-1], 2, axis=-1)[::-1, ..., ::2] if x.ndim > 1 else np.repeat(x, 2)[::2]


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def byte_swapped(x):
    return x.astype(x.dtype.newbyteorder())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_agrees_with_its_reference(name):
    sample = samples()[name]
    assert_same(sample(), sample.expected(), getattr(FILES[name], "TOLERANCE", 5e-5))


def test_each_operator_with_a_function_or_a_node_has_a_file_of_samples():
    served = {*perceptops.__all__, *(node.operator for node in _native.nodes())}
    assert {operator.name for operator in _native.operators()} & served == set(FILES)


@pytest.mark.parametrize("name", [name for name in perceptops.__all__ if name != "__version__"])
def test_public_names_pickle_under_their_public_path(name):
    assert pickle.dumps(getattr(perceptops, name), protocol=0).startswith(f"cperceptops\n{name}\n".encode())


@pytest.mark.parametrize("layout", [strided, read_only, misaligned, byte_swapped, np.asfortranarray])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_layout_does_not_matter(name, layout):
    sample = samples()[name]
    assert_same(sample(*map(layout, sample.inputs)), sample())


@pytest.mark.parametrize("name", NAMES)
def test_float64_and_int64_work(name):
    sample = samples()[name]
    results = sample(*(widened(x) for x in sample.inputs))
    expected = list(sample())
    if name in ("topk", "flatten_concat"):
        expected[0] = expected[0].astype(np.float64)
    if name == "soft_nms":
        expected[1:3] = map(np.float64, expected[1:3])
    assert_same(results, expected, 1e-6 if name == "soft_nms" else 0)


@pytest.mark.parametrize("layout", [strided, misaligned, byte_swapped, np.asfortranarray])
def test_layout_does_not_matter_for_a_type_without_a_kernel(layout):
    x = np.random.default_rng(0).random((3, 50))
    assert_same(perceptops.topk(layout(x), 4), perceptops.topk(x, 4))
    assert_same([perceptops.flatten_concat([layout(x)] * 2)], [perceptops.flatten_concat([x] * 2)])


@pytest.mark.parametrize("name", NAMES)
def test_empty_batch(name):
    for empty, full in zip(samples(batch=0)[name](), samples()[name](), strict=True):
        assert (empty.dtype, empty.shape) == (full.dtype, (0, *full.shape[1:]))


def ranked(row, largest):
    def key(i):
        value = row[i].item()
        return (1, 0) if math.isnan(value) else (0, value)

    return sorted(range(len(row)), key=key, reverse=largest)  # stable in both directions


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("k", [1, 20, 90])
@pytest.mark.parametrize(
    "row",
    [
        *hard_float64_rows(),
        2**62 + np.arange(90) * 7 % 45,
        np.resize([-(2**63), 2**63 - 1, 2**32, 0], 90),
        np.uint64(2**64 - 90) + np.arange(90, dtype=np.uint64),
        np.arange(90, dtype=np.uint8) * 5,
        np.arange(90) % 3 == 0,
    ],
    ids=lambda row: str(row.dtype),
)
def test_topk_of_a_type_without_a_kernel_is_exact(row, k, largest):
    order = np.int32(ranked(row, largest)[:k])
    assert_same(perceptops.topk(row[:, None], k, axis=0, largest=largest), [row[order, None], order[:, None]])


def test_flatten_concat_never_rounds():
    parts = [2**60 + np.arange(6).reshape(2, 3), np.arange(2)]
    assert_same([perceptops.flatten_concat(parts, axis=3)], [np.column_stack(parts).reshape(2, 1, 1, 4)])


def test_wide_integers_saturate_instead_of_wrapping():
    coords = np.int64([[[0, 0, 2**32, 0], [0, 0, 0, 1]]])
    output = perceptops.pillar_scatter(np.ones((1, 2, 1)), coords, [2**32], dense_shape=(1, 2))
    assert output.ravel().tolist() == [0, 1]


@pytest.mark.parametrize("axis", [0, 3, -1, -4])
def test_ranks_past_eight(axis):
    x = np.random.default_rng(0).random((2,) * 10, np.float32)
    order = np.argsort(-x, axis).take([0], axis).astype(np.int32)
    assert_same(perceptops.topk(x, 1, axis=axis), [np.take_along_axis(x, order, axis), order])
    assert_same([perceptops.flatten_concat([x])], [x.reshape(2, 512, 1, 1)])


@pytest.mark.parametrize("name", ["nms", "topk", "deformable_attention", "flatten_concat", "pillar_scatter"])
def test_bfloat16(name):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    sample = samples()[name]
    inputs = [x.astype(bfloat16) if x.dtype.kind == "f" else x for x in sample.inputs]
    wider = sample(*(x.astype(np.float32) if x.dtype == bfloat16 else x for x in inputs))
    assert_same(sample(*inputs), [x.astype(bfloat16) if x.dtype.kind == "f" else x for x in wider])


def test_half_boxes_with_wider_scores_are_widened():
    sample = samples()["nms"]
    boxes, scores = sample.inputs[0].astype(np.float16), sample.inputs[1]
    assert_same(sample(boxes, scores), sample(boxes.astype(np.float32), scores))


def test_level_tables_may_be_lists():
    sample = samples()["deformable_attention"]
    value, _, _, locations, weights = sample.inputs
    assert_same(sample(value, LEVELS, [0, 108, 138], locations, weights), sample())


def test_nms_of_one_image():
    boxes, scores = samples()["nms"].inputs
    batched = perceptops.nms(boxes, scores, anchors=boxes[:1])
    assert batched.count.shape == (2,)
    assert_same(perceptops.nms(boxes[1], scores[1], anchors=boxes[0]), [x[1] for x in batched])
    assert_same(perceptops.nms(boxes[0], scores[0, :, 0]), perceptops.nms(boxes[0], scores[0, :, :1]))


def test_voxelize_of_one_cloud():
    points, counts = samples()["voxelize"].inputs
    batched = perceptops.voxelize(points, counts, **GRID)
    assert batched.features.shape == (2, 14, 3, 10)
    assert_same(perceptops.voxelize(points[1], int(counts[1]), **GRID), [x[1] for x in batched])
    assert_same(perceptops.voxelize(points[1, : counts[1]], **GRID), [x[1] for x in batched])


def test_attributes_may_be_numpy_values():
    points = samples()["voxelize"].inputs[0]
    as_arrays = {name: np.asarray(value) for name, value in GRID.items()}
    assert_same(perceptops.voxelize(points, **as_arrays), perceptops.voxelize(points, **GRID))


X = np.zeros((1, 5, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: perceptops.topk(X, 5), ValueError, "topk: k: expected at most the axis's length, 4, got 5"),
        (lambda: perceptops.topk(X.astype(float), 5), ValueError, "topk: k: expected at most .* 4, got 5"),
        (lambda: perceptops.topk(X, 1.5), ValueError, "topk: k: expected a 32-bit integer, got 1.5"),
        (lambda: perceptops.topk(X, "1"), TypeError, "topk: k: expected a number or numbers, got '1'"),
        (lambda: perceptops.topk(X, None), TypeError, "topk: k: .* got None"),
        (lambda: perceptops.topk(np.ones((1,) * 9), 1, axis=9), ValueError, "axis: expected -9 to 8, got 9"),
        (lambda: perceptops.topk(X.astype(complex), 1), TypeError, "topk: x: .* got complex128"),
        (lambda: perceptops.topk("abc", 1), TypeError, "topk: x: expected a NumPy array .* got str"),
        (lambda: perceptops.nms(None, X), TypeError, "nms: boxes: .* got NoneType"),
        (lambda: perceptops.nms(X[:, 1:], X), ValueError, r"nms: boxes: .*\[1,5,4\], got \[1,4,4\]"),
        (lambda: perceptops.nms(np.ones((1,) * 9), X), ValueError, "nms: boxes: expected at most 8 dim"),
        (lambda: perceptops.nms(X, X, box_format="xywh"), ValueError, "nms: box_format: .* got 'xywh'"),
        (lambda: perceptops.nms(X, X, iou_threshold=math.nan), ValueError, "nms: iou_threshold: .* got nan"),
        (lambda: perceptops.voxelize(X, [1.5], **GRID), TypeError, "num_points: expected integers"),
        (lambda: perceptops.voxelize(X[0, 0], **GRID), ValueError, r"voxelize: points: .* got \[4\]"),
        (lambda: perceptops.voxelize(X, **GRID | {"voxel_size": 1}), ValueError, "voxel_size: expected 3"),
        (lambda: perceptops.flatten_concat([]), ValueError, "at least one tensor"),
        (lambda: perceptops.flatten_concat(X), TypeError, "a sequence of tensors"),
        (lambda: perceptops.flatten_concat([X, X.astype("f2")]), TypeError, r"inputs\[1\]: expected float32"),
        (lambda: perceptops.flatten_concat([X, X.astype("f8")]), TypeError, r"inputs\[1\]: expected float32"),
        (lambda: perceptops.flatten_concat([X.astype("f8")], axis=0), ValueError, "axis: expected 1 to 3"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_shape_past_the_limits_is_refused_before_it_is_copied(dtype):
    huge = np.broadcast_to(dtype(0), (2**20, 2**30, 4))  # no machine could hold a dense copy
    for call in (
        lambda: perceptops.nms(huge, huge),
        lambda: perceptops.topk(huge, 1),
        lambda: perceptops.voxelize(huge, **GRID),
        lambda: perceptops.flatten_concat([huge]),
    ):
        with pytest.raises(ValueError, match=r"at most 2\^40 elements"):
            call()


def test_importing_loads_no_framework():
    script = "import sys, perceptops; perceptops.topk([1.0], 1); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert not {"torch", "cupy", "jax", "onnxruntime", "ml_dtypes"} & set(loaded.split())


def test_other_threads_run_during_a_call():
    x = np.random.default_rng(0).random(1 << 20, np.float32)
    perceptops.topk(x, 1)
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so only a call that lets go of the GIL gives the thread a turn
    try:
        thread.start()
        go.set()
        for _ in range(1000):
            perceptops.topk(x, 1000)
            if ran:
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_calls_keep_no_reference_to_their_arrays():
    sample = samples()["nms"]
    before = [sys.getrefcount(x) for x in sample.inputs]
    results, fresh = sample(), (np.empty(1),)
    assert [sys.getrefcount(x) for x in sample.inputs] == before
    assert sys.getrefcount(results[1]) == sys.getrefcount(fresh[0])


def test_nodes_are_listed_in_their_own_spelling():
    node = next(node for node in _native.nodes() if node.name == "PerceptopsNMS")
    assert (node.operator, node.versions, len(node.outputs)) == ("nms", ("1",), 5)
    assert [(port.name, port.optional) for port in node.inputs[2:]] == [
        ("thresholds", False),
        ("anchors", True),
    ]
    assert ("score_activation", "sigmoid", True) in [(a.name, a.field, a.optional) for a in node.attributes]
