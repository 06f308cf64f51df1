"""`out` gets the results, or is refused untouched. They are never lost in a temporary copy."""

import numpy as np
import pytest

import perceptops
from perceptops._call import call
from perceptops._call import tensor as tensors
from sample_calls import assert_same, samples

BACKWARD = samples()["deformable_attention_backward"]
A, B = samples(batch=5)["rotated_iou"].inputs


class NumPy:
    make = staticmethod(np.array)
    read = staticmethod(np.asarray)


class Torch:
    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device

    def make(self, array):
        return self.torch.tensor(array, device=self.device)

    def read(self, tensor):
        return tensor.numpy(force=True)


class CuPy:
    def __init__(self):
        self.make, self.read = pytest.importorskip("cupy").array, lambda array: array.get()


@pytest.fixture(
    params=[
        pytest.param(NumPy, id="numpy"),
        pytest.param(lambda: Torch("cpu"), id="torch"),
        pytest.param(lambda: Torch("cuda"), id="torch-cuda", marks=pytest.mark.gpu),
        pytest.param(CuPy, id="cupy", marks=pytest.mark.gpu),
    ]
)
def library(request):
    return request.param()


def dirty(library, shape, dtype=np.float32):
    return library.make(np.full(shape, 7, dtype))


@pytest.mark.parametrize("converts", [False, True])
@pytest.mark.parametrize("strided", [False, True])
def test_results_land_in_the_callers_tensors(library, strided, converts):
    expected, inputs = BACKWARD(), [library.make(x) for x in BACKWARD.inputs]
    if converts:
        inputs[1] = library.make(BACKWARD.inputs[1].astype(np.int16))
    out = [dirty(library, x.shape) for x in expected]
    out[1] = None
    if strided:
        out[2] = dirty(library, (*expected[2].shape, 2))[..., 0]
    results = perceptops.deformable_attention_backward(*inputs, out=out)
    assert (results[0] is out[0], results[2] is out[2]) == (True, True)
    assert_same(map(library.read, results), expected, 1e-4)


def test_an_input_may_share_memory_with_out(library):
    a = library.make(A)
    assert perceptops.rotated_iou(a, library.make(B), out=a) is a
    assert_same([library.read(a)], [perceptops.rotated_iou(A, B)], 1e-5)


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "message"),
    [
        (None, np.float64, TypeError, "out for grad_attention_weights: expected float32, got float64"),
        ((3,), np.float32, ValueError, r"expected shape \[2, 26, 2, 3, 4\], got \[3\]"),
    ],
)
def test_one_wrong_tensor_leaves_all_untouched(library, shape, dtype, error, message):
    out = [dirty(library, x.shape) for x in BACKWARD()]
    out[2] = dirty(library, shape or out[2].shape, dtype)
    with pytest.raises(error, match=message):
        perceptops.deformable_attention_backward(*map(library.make, BACKWARD.inputs), out=out)
    assert all((library.read(x) == 7).all() for x in out)


def test_what_cannot_be_written_is_refused():
    read_only = np.zeros((5, 5), np.float32)
    read_only.flags.writeable = False
    with pytest.raises(ValueError, match=r"rotated_iou: out: .* read-only"):
        perceptops.rotated_iou(A, B, out=read_only)
    with pytest.raises(TypeError, match="rotated_iou: out: expected a NumPy array"):
        perceptops.rotated_iou(A, B, out=read_only.tolist())
    with pytest.raises(ValueError, match="out: expected 3 tensors, got 1"):
        perceptops.deformable_attention_backward(*BACKWARD.inputs, out=[read_only])
    shared = np.zeros(4, np.int32)
    with pytest.raises(ValueError, match="topk: out: expected separate memory"):
        call("topk", [np.arange(9, dtype=np.int32)], {"k": 3}, [shared[:3], shared[1:]])


def test_a_byte_swapped_array_gets_the_values():
    out = np.zeros((5, 5), np.dtype(np.float32).newbyteorder())
    assert (perceptops.rotated_iou(A, B, out=out) == perceptops.rotated_iou(A, B)).all()


@pytest.mark.parametrize("device", [tensors.CPU, pytest.param(0, marks=pytest.mark.gpu)])
def test_our_own_tensors_are_written_in_place(device):
    boxes, scores = (x[0] for x in samples()["nms"].inputs)
    expected = perceptops.nms(boxes, scores, max_output_boxes=9)
    out = [tensors.empty(x.dtype.name, x.shape, device) for x in expected]
    inputs = [tensors.from_numpy(x, device) for x in (boxes, scores)]
    attributes = {"score_threshold": 0.25, "iou_threshold": 0.45, "max_output_boxes": 9}
    assert call("nms", inputs, attributes, out, batchless=(0, 1), squeezed=(0,)) == out
    assert_same(out, expected, 1e-5)


def test_torch_notices_the_write():
    torch = pytest.importorskip("torch")
    out, weight = torch.ones(5, 5), torch.ones(5, 5, requires_grad=True)
    loss = (out * weight).sum()
    perceptops.rotated_iou(torch.tensor(A), torch.tensor(B), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="rotated_iou: out: expected a tensor on cpu"):
        perceptops.rotated_iou(torch.tensor(A), torch.tensor(B), out=out.to("meta"))


def test_a_compiled_call_writes_too():
    torch = pytest.importorskip("torch")
    out = torch.ones(5, 5)
    compiled = torch.compile(perceptops.rotated_iou, fullgraph=True, backend="aot_eager")
    compiled(torch.tensor(A), torch.tensor(B), out=out)
    assert_same([out], [perceptops.rotated_iou(A, B)])
