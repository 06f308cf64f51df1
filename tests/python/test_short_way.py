"""The short way is one trip into C++. It must give the long way's results, and step aside for all else."""

import pickle
import sys

import numpy as np
import pytest

import perceptops
from perceptops import _native
from perceptops._call import tensor as tensors
from sample_calls import FUNCTIONS, assert_same, samples


@pytest.fixture
def long_way(monkeypatch):
    """The operators that have taken it."""
    names, run = [], _native.run
    monkeypatch.setattr(_native, "run", lambda name, *rest: names.append(name) or run(name, *rest))
    return names


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this torch has no DLPack exchange table")
    return torch


@pytest.mark.parametrize("name", FUNCTIONS)
def test_arrays_take_one_trip(name, long_way):
    sample = samples()[name]
    results = sample()
    assert_same(results, sample(*pickle.loads(pickle.dumps(sample.inputs))))
    assert long_way == []
    assert_same(results, sample(*(tensors.from_numpy(x, tensors.CPU) for x in sample.inputs)))
    assert len(long_way) == 1


def test_results_own_their_memory_and_leave_no_reference_behind():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for result in perceptops.topk(x, 2):
        assert (result.flags.owndata, result.flags.writeable, result.flags.c_contiguous) == (True,) * 3
    before = sys.getrefcount(x.dtype)
    for _ in range(1000):
        perceptops.topk(x, 2)
    # The collector may free some other array meanwhile.
    assert abs(sys.getrefcount(x.dtype) - before) < 500


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_tensors_take_one_trip(name, device, torch, long_way):
    sample = samples()[name]
    results = sample(*(torch.tensor(x, device=device) for x in sample.inputs))
    assert long_way == []
    assert all(result.is_contiguous() and result.device.type == device for result in results)
    assert_same([result.cpu() for result in results], sample(), 1e-5)


def test_a_kept_plan_serves_only_its_own_call():
    rng = np.random.default_rng(0)
    for _ in range(1500):  # more kinds of call than are kept
        x = rng.permutation(120).astype(rng.choice(["f4", "f2", "i4"])).reshape(-1, rng.choice([4, 5, 6, 20]))
        x = x.T if rng.random() < 0.3 else x
        k, axis, largest = int(rng.integers(1, 5)), int(rng.integers(-2, 2)), bool(rng.integers(2))
        expected = np.argsort(-x if largest else x, axis).take(range(k), axis)
        assert (perceptops.topk(x, k, axis=axis, largest=largest).indices == expected).all()


@pytest.mark.parametrize("container", [list, np.array])
def test_an_attribute_that_is_changed_in_place_is_read_again(container):
    shape = container([2, 3])
    inputs = np.ones((1, 1, 1), "f4"), np.zeros((1, 1, 4), "i4"), np.ones(1, "i4")
    assert perceptops.pillar_scatter(*inputs, dense_shape=shape).shape == (1, 1, 2, 3)
    shape[0] = 5
    assert perceptops.pillar_scatter(*inputs, dense_shape=shape).shape == (1, 1, 5, 3)


def test_a_refused_call_is_refused_every_time():
    for _ in range(2):
        with pytest.raises(ValueError, match="topk: k: expected at most"):
            perceptops.topk(np.zeros(3, "f4"), 4)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
def test_k_of_zero_gives_empty_results(dtype):
    values, indices = perceptops.topk(np.ones((2, 3, 4), dtype), 0, axis=1)
    assert (values.shape, values.dtype, indices.shape, indices.dtype) == (
        (2, 0, 4),
        dtype,
        (2, 0, 4),
        "int32",
    )
    assert perceptops.topk(np.ones((2, 0), dtype), 0).values.shape == (2, 0)
    with pytest.raises(ValueError, match="topk: axis"):
        perceptops.topk(np.ones(3, dtype), 0, axis=1)


def test_a_lazily_negated_tensor_is_read_with_its_sign(torch):
    x = torch.tensor([1j], dtype=torch.complex64).conj().imag
    assert x.is_neg()
    assert perceptops.topk(x, 1).values.item() == -1


def test_a_parameter_keeps_its_gradient(torch, long_way):
    x = torch.nn.Parameter(torch.tensor([1.0, 3.0, 2.0]))
    with torch.no_grad():
        assert not perceptops.topk(x, 1).values.requires_grad
    perceptops.topk(x, 1).values.sum().backward()
    assert (x.grad.tolist(), long_way) == ([0, 1, 0], [])


def test_inference_mode_gives_inference_tensors(torch):
    with torch.inference_mode():
        assert perceptops.topk(torch.ones(3), 1).values.is_inference()


def test_modes_subclasses_and_the_profiler_see_the_op(torch):
    seen = []

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return function(*args, **(kwargs or {}))

    class Subclass(torch.Tensor):
        pass

    x = torch.ones(3)
    with Mode():
        perceptops.topk(x, 1)
    assert "perceptops.topk.default" in seen
    assert type(perceptops.topk(x.as_subclass(Subclass), 1).values) is Subclass
    with torch.autograd.profiler.profile() as profile:
        perceptops.topk(x, 1)
    assert "perceptops::topk" in [event.name for event in profile.function_events]


def test_tensors_without_plain_memory(torch):
    assert perceptops.topk(torch.empty(2, 3, device="meta"), 1).values.is_meta
    with pytest.raises(NotImplementedError, match="Sparse"):
        perceptops.topk(torch.eye(3).to_sparse(), 1)
