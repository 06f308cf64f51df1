"""`torch.ops.perceptops`, and the top-level functions on torch tensors."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import perceptops
import perceptops.torch
from operators.deformable_attention import LEVELS
from perceptops import _native
from sample_calls import FUNCTIONS, NAMES, hard_float64_rows, samples, widened
from torch_support import DEVICES, DIFFERENTIABLE, Recorder, as_tensors, assert_matches, torch


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_tensors_give_numpys_results(name, batch, device):
    sample = samples(batch)[name]
    results = sample(*as_tensors(sample.inputs, device, requires_grad=True))
    assert all(result.device.type == device for result in results)
    assert_matches(results, sample())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_strided_and_wide_tensors(name, device):
    sample = samples()[name]
    wide = [widened(x) for x in sample.inputs]
    for arrays in (sample.inputs, wide):
        strided = [torch.stack([x, x], -1)[..., 0] for x in as_tensors(arrays, device)]
        assert_matches(sample(*strided), sample(*arrays))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("largest", [True, False])
def test_float64_topk_is_exact(largest, device):
    x = hard_float64_rows()
    results = perceptops.topk(torch.tensor(x, device=device), 60, largest=largest)
    assert_matches(results, perceptops.topk(x, 60, largest=largest), tolerance=0)


@pytest.mark.parametrize("device", DEVICES)
def test_lists_and_arrays_follow_the_tensors(device):
    sample = samples()["deformable_attention"]
    value, _, starts, locations, weights = sample.inputs
    assert_matches(sample(value, LEVELS, starts, *as_tensors([locations, weights], device)), sample())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name, device):
    sample = samples()[name]
    with Recorder() as recorder:
        sample(*as_tensors(sample.inputs, device, requires_grad=True))
    op, arguments = recorder.calls[-1]
    assert op.name() == f"perceptops::{name}"

    def leaf(x):
        return x.detach().clone().requires_grad_(name in DIFFERENTIABLE and x.is_floating_point())

    torch.library.opcheck(op, torch.utils._pytree.tree_map_only(torch.Tensor, leaf, arguments))


def test_every_operator_is_an_op_with_the_manuals_arguments():
    manual = " ".join((Path(__file__).parents[2] / "docs/pytorch.md").read_text().split())
    for operator in (row for row in _native.operators() if not row.internal):
        schema = str(getattr(torch.ops.perceptops, operator.name).default._schema)
        assert schema.removeprefix("perceptops::").partition(" ->")[0] in manual


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: perceptops.topk(x, 5), ValueError, "topk: k: expected at most the axis's length, 4"),
        (lambda x: perceptops.topk(x.double(), 5), ValueError, "topk: k: expected at most"),
        (lambda x: perceptops.topk(x, 1.5), ValueError, "topk: k: expected an integer, got 1.5"),
        (lambda x: perceptops.topk(x, 2**70), ValueError, "topk: k: expected a 32-bit integer"),
        (lambda x: perceptops.topk(x, 1, axis=-1e30), ValueError, "topk: axis: expected a 32-bit integer"),
        (lambda x: perceptops.nms(x, x, iou_threshold=10**400), ValueError, "nms: iou_threshold: expected"),
        (lambda x: perceptops.topk(x, None), TypeError, "topk: k: expected a number"),
        (
            lambda x: torch.ops.perceptops.topk(x.double(), 1, 0, True),
            TypeError,
            "x: expected .* got float64",
        ),
        (lambda x: perceptops.nms(x, x.to("meta")), ValueError, "nms: scores: expected a tensor on cpu"),
        (lambda x: torch.ops.perceptops.flatten_concat([x, x.to("meta")], 1, False), ValueError, "on meta"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.zeros(1, 5, 4))


def test_a_shape_past_the_limits_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match=r"at most 2\^40 elements"):
        perceptops.topk(torch.zeros(1, 1).expand(2**21, 2**30), 1)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.uint8])
@pytest.mark.parametrize("kind", ["torch", "numpy", "dlpack"])
def test_an_oversized_view_is_refused_before_it_is_converted(kind, dtype):
    class Foreign:
        def __init__(self, x):
            self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    wrap = {"torch": lambda x: x, "numpy": torch.Tensor.numpy, "dlpack": Foreign}[kind]
    one = torch.zeros(1, dtype=dtype)
    # A copy of these would take terabytes, and end in a MemoryError or torch's RuntimeError.
    with pytest.raises(ValueError, match="nms: "):
        perceptops.nms(wrap(one.expand(2**38, 4)), wrap(one.expand(2**38, 3)))
    with pytest.raises(ValueError, match="topk: "):
        perceptops.topk(wrap(one.expand(2, 2**38)), 1)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_unsigned_topk_is_exact(dtype, largest):
    x = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, 40_000, dtype, endpoint=True)
    results = perceptops.topk(torch.from_numpy(x), 9, largest=largest)
    assert_matches(results, perceptops.topk(x, 9, largest=largest), tolerance=0)


def test_k_of_zero_is_torchs():
    x = torch.ones(2, 3, requires_grad=True)
    values, indices = perceptops.topk(x, 0)
    values.sum().backward()
    assert values.shape == indices.shape == torch.topk(x, 0).values.shape
    assert not x.grad.any()


def test_a_bfloat16_array_may_stand_beside_tensors():
    array = np.array([[2, 3]], pytest.importorskip("ml_dtypes").bfloat16)
    joined = perceptops.flatten_concat([torch.ones(1, 1, dtype=torch.bfloat16), array])
    assert joined.flatten().tolist() == [1, 2, 3]


def test_an_attribute_may_be_an_array_under_compile():
    size, points = np.array([0.25, 0.25, 1]), torch.rand(30, 4)

    def run(points):
        return perceptops.voxelize(
            points,
            point_cloud_range=(0, 0, 0, 1, 1, 1),
            voxel_size=size,
            max_voxels=9,
            max_points_per_voxel=2,
        )

    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(points), run(points), rtol=0, atol=0)
    size[0] = 0.5
    with pytest.raises(RuntimeError, match="voxel_size: the array changed after compiling"):
        compiled(points)


def test_a_byte_swapped_array_may_stand_beside_tensors():
    swapped = np.array([[2, 3]], np.dtype(np.float32).newbyteorder())
    assert perceptops.flatten_concat([torch.ones(1, 1), swapped]).flatten().tolist() == [1, 2, 3]


def test_an_unsigned_count_saturates():
    count = torch.from_numpy(np.uint64([2**63 + 5]))
    output = perceptops.pillar_scatter(torch.ones(1, 1, 1), [[[0, 0, 0, 0]]], count, dense_shape=(1, 1))
    assert output.item() == 1


@pytest.mark.parametrize("device", DEVICES)
def test_autocast(device):
    attention, decode = samples()["deformable_attention"], samples()["decode_boxes_3d"]
    value, shapes, starts, locations, weights = as_tensors(attention.inputs, device, requires_grad=True)
    heads = [x.bfloat16() for x in as_tensors(decode.inputs, device)]
    half = value.bfloat16()
    with torch.autocast(device, torch.bfloat16):
        [kept] = attention(half, shapes, starts, locations, weights)
        widened = torch.ops.perceptops.deformable_attention(
            value, shapes, starts, locations.bfloat16(), weights, False
        )
        joined = perceptops.flatten_concat([half, value])
        decoded = decode(*heads)
    assert (kept.dtype, widened.dtype, joined.dtype) == (torch.bfloat16, torch.float32, torch.float32)
    assert torch.equal(kept, attention(half, shapes, starts, locations, weights)[0])
    assert torch.equal(widened, attention(value, shapes, starts, locations.bfloat16().float(), weights)[0])
    assert torch.equal(decoded[0], decode(*(x.float() for x in heads))[0])
    (kept.sum() + widened.sum()).backward()
    assert all(x.grad.dtype == torch.float32 and x.grad.any() for x in (value, locations, weights))


def everything(inputs):
    return {name: CALLABLES[name](*tensors) for name, tensors in inputs.items()}


CALLABLES = {name: samples()[name].function for name in NAMES}


def assert_everything_matches(results, calls):
    for name, result in results.items():
        assert_matches(result if isinstance(result, tuple) else [result], calls[name]())


def test_compiles_once_for_every_batch_size():
    torch.compiler.reset()
    compiled = torch.compile(everything, fullgraph=True, dynamic=True, backend="aot_eager")
    # The first size is one that no other axis has, or torch would take the two for equal.
    for batch, stance in ((11, "default"), (3, "fail_on_recompile")):
        calls = samples(batch)
        inputs = {name: as_tensors(calls[name].inputs, requires_grad=True) for name in NAMES}
        with torch.compiler.set_stance(stance):
            results = compiled(inputs)
        assert_everything_matches(results, calls)

    def gradients(outputs):
        parts = [torch.utils._pytree.tree_leaves(outputs[name])[0] for name in DIFFERENTIABLE]
        leaves = [x for name in DIFFERENTIABLE for x in inputs[name] if x.requires_grad]
        return torch.autograd.grad(sum(part.square().sum() for part in parts), leaves)

    torch.testing.assert_close(gradients(results), gradients(everything(inputs)))


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - set(NAMES)))
def test_a_size_that_depends_on_the_data_compiles(name):
    torch.compiler.reset()
    compiled = torch.compile(samples()[name].function, fullgraph=True, backend="aot_eager")
    for seed in range(2):
        sample = samples(seed=seed)[name]
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            assert_matches(compiled(*as_tensors(sample.inputs)), sample())


def test_an_exported_program_holds_only_finite_attributes():
    """AOTInductor stores them as JSON numbers."""

    class Model(torch.nn.Module):
        def forward(self, boxes, scores):
            return perceptops.nms(boxes, scores, score_threshold=None, iou_threshold=np.inf).indices

    inputs = torch.rand(1, 3, 4), torch.tensor([[[-np.inf], [np.nan], [-3e38]]])
    program = torch.export.export(Model(), inputs).run_decompositions()
    [node] = program.graph.find_nodes(op="call_function", target=torch.ops.perceptops.nms.default)
    assert np.isfinite([x for x in node.args if isinstance(x, float)]).tolist() == [True, True]
    assert program.module()(*inputs)[0, :3].tolist() == Model()(*inputs)[0, :3].tolist() == [2, 0, 0]


def test_compiles_with_lists_and_conversions():
    torch.compiler.reset()

    def run(features, coords):
        return (
            perceptops.pillar_scatter(features, coords, [1], dense_shape=(1, 2)),
            perceptops.flatten_concat([[[1.0]], features]),
        )

    inputs = torch.ones(1, 1, 1), torch.zeros(1, 1, 4, dtype=torch.int64)
    torch.testing.assert_close(torch.compile(run, fullgraph=True, backend="eager")(*inputs), run(*inputs))


def test_compiling_may_be_the_first_use():
    script = """
import torch, perceptops
def best(x, y):
    return perceptops.topk(x, 1).indices, perceptops.topk(x.double(), 1).indices, perceptops.nms(y, x).count
print(*map(int, torch.compile(best, fullgraph=True, backend="eager")(torch.eye(3)[1], torch.ones(3, 4))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "1", "1"], done.stderr


@pytest.mark.gpu
def test_inductor_with_cuda_graphs():
    torch.compiler.reset()
    compiled = torch.compile(everything, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):  # warm up, record, and replay
        calls = samples(seed=seed)
        results = compiled({name: as_tensors(calls[name].inputs, "cuda") for name in NAMES})
        assert_everything_matches(results, calls)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_cuda_graph_replays_on_new_values(name):
    sample, later = samples()[name], samples(seed=1)[name]
    inputs = as_tensors(sample.inputs, "cuda")
    sample(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = sample(*inputs)
    for tensor, values in zip(inputs, as_tensors(later.inputs), strict=True):
        tensor.copy_(values)
    graph.replay()
    assert_matches(results, later())


@pytest.mark.gpu
@pytest.mark.parametrize("name", FUNCTIONS)
def test_runs_on_the_current_stream(name):
    sample = samples()[name]
    sources = as_tensors(sample.inputs, "cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        inputs = [torch.zeros_like(x) for x in sources]
        sample(*inputs)  # loading a kernel would wait for the stream
        torch.cuda.synchronize()
        torch.cuda._sleep(50_000_000)
        for tensor, source in zip(inputs, sources, strict=True):
            tensor.copy_(source)
        assert_matches(sample(*inputs), sample())


@pytest.mark.gpu
def test_runs_on_the_inputs_device():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    sample = samples()["nms"]
    results = sample(*as_tensors(sample.inputs, "cuda:1"))
    assert (results[0].device.index, torch.cuda.current_device()) == (1, 0)
    assert_matches(results, sample())
