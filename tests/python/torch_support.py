"""What the PyTorch tests share. Importing it skips a test module where torch is absent."""

import pytest

import perceptops
from sample_calls import NAMES, assert_same

torch = pytest.importorskip("torch")

from perceptops._call.torch.rules import RULES  # noqa: E402 - it needs torch

DIFFERENTIABLE = [name for name in NAMES if RULES[name].gradient]

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    """Notes each of our ops that is called, with its arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "perceptops":
            self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


def as_tensors(arrays, device="cpu", requires_grad=False):
    tensors = [torch.tensor(array, device=device) for array in arrays]
    return [x.requires_grad_(requires_grad and x.is_floating_point()) for x in tensors]


def assert_matches(tensors, arrays, tolerance=1e-5):
    assert_same([x.numpy(force=True) for x in tensors], arrays, tolerance)


# Of the largest magnitude. A result is rounded once, which costs at most half of the type's epsilon.
TOLERANCES = {torch.float32: 2e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}


def output_and_gradients(function, inputs, dtype):
    """For a seeded gradient of the output that `dtype` holds exactly."""
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    output = function(*leaves)
    grad = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(dtype).to(output)
    return [output, *torch.autograd.grad(output, [x for x in leaves if x.requires_grad], grad)]


def assert_same_gradients(ours, plain, inputs):
    dtype = inputs[0].dtype
    wide = [x.cpu().double() if x.is_floating_point() else x.cpu() for x in inputs]
    results = output_and_gradients(ours, inputs, dtype)
    assert [x.dtype for x in results[1:]] == [x.dtype for x in inputs if x.is_floating_point()]
    for result, expected in zip(results, output_and_gradients(plain, wide, dtype), strict=True):
        largest = expected.abs().max().item() if expected.numel() else 0
        torch.testing.assert_close(result.cpu().double(), expected, rtol=0, atol=TOLERANCES[dtype] * largest)


def in_type(arrays, dtype, device):
    return [x.to(dtype) if x.is_floating_point() else x for x in as_tensors(arrays, device)]


def attention_by_grid_sample(value, spatial_shapes, level_start_index, locations, weights):
    batch, _, heads, channels = value.shape
    output = 0
    for level, (height, width) in enumerate(spatial_shapes.tolist()):
        start = int(level_start_index[level])
        maps = value[:, start : start + height * width].permute(0, 2, 3, 1)
        grid = 2 * locations[:, :, :, level].transpose(1, 2).flatten(0, 1) - 1
        sampled = torch.nn.functional.grid_sample(
            maps.reshape(batch * heads, channels, height, width), grid, align_corners=False
        )
        output = output + torch.einsum(
            "nmdqp,nqmp->nqmd", sampled.unflatten(0, (batch, heads)), weights[:, :, :, level]
        )
    return output


def needs_onnxruntime():
    """Skips where an exported file could not be written or run."""
    pytest.importorskip("onnxscript")
    pytest.importorskip("onnxruntime")
    try:
        perceptops.onnxruntime.library_path()
    except FileNotFoundError as error:
        pytest.skip(str(error))


def run_exported(path, arrays):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(perceptops.onnxruntime.library_path())
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), arrays, strict=True)})
