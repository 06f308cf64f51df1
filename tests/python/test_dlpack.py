"""Tensors of CuPy, of JAX, of producers that we have never heard of, and our own."""

import gc
import weakref

import numpy as np
import pytest

import perceptops
from operators.deformable_attention import LEVELS
from perceptops import _native
from perceptops._call import tensor as tensors
from sample_calls import FUNCTIONS, assert_same, hard_float64_rows, samples

# The GPU's sums may round differently.
GPU_TOLERANCE = 1e-5


class Foreign:
    """Offers nothing but DLPack, and only its first version."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class WithNamespace(Foreign):
    def __array_namespace__(self):
        return self

    def from_dlpack(self, tensor):
        return WithNamespace(np.from_dlpack(tensor))


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def jax_device(request, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        return pytest.importorskip("jax").devices(request.param)[0]
    except RuntimeError as error:
        pytest.skip(f"JAX has no {request.param} device: {error}")


@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_unknown_producer_gets_numpy_arrays(name, batch):
    sample = samples(batch)[name]
    results = sample(*map(Foreign, sample.inputs))
    assert all(type(result) is np.ndarray for result in results)
    assert_same(results, sample())


def test_producer_with_a_namespace_is_answered_through_it():
    boxes, scores = (x[0] for x in samples()["nms"].inputs)
    results = perceptops.nms(WithNamespace(boxes), scores)
    assert_same([result.array for result in results], perceptops.nms(boxes, scores))


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int64])
def test_strided_and_wide_tensors_are_converted(dtype):
    x = (samples()["topk"].inputs[0] * 100).astype(dtype)[::-1, ::2, ::-2].transpose(1, 0, 2)
    assert_same(perceptops.topk(Foreign(x), 2), perceptops.topk(x, 2))
    assert_same([perceptops.flatten_concat([Foreign(x), x])], [perceptops.flatten_concat([x, x])])
    assert_same(
        perceptops.nms(Foreign(x[0].T[:, [0, 1, 1, 0]]), x[0].T),
        perceptops.nms(x[0].T[:, [0, 1, 1, 0]], x[0].T),
    )


def test_inputs_are_released():
    x = np.ones(4, np.float32)
    alive = weakref.ref(x)
    result = perceptops.topk(Foreign(x), 1)
    del x
    gc.collect()
    assert alive() is None
    assert result.values == 1


def test_other_devices_are_refused():
    class OnVulkan(Foreign):
        def __dlpack_device__(self):
            return 7, 0

    with pytest.raises(ValueError, match="CPU or a CUDA device, got DLPack device type 7"):
        perceptops.topk(OnVulkan(None), 1)


def test_mixed_devices_are_refused():
    class OnGpu(Foreign):
        def __dlpack_device__(self):
            return 2, 1

    with pytest.raises(ValueError, match=r"nms: scores: expected a tensor on cpu .* cuda:1"):
        perceptops.nms(Foreign(np.ones(1)), OnGpu(None))


def test_without_a_gpu_the_error_says_why():
    if not (reason := _native.why_no_cuda()):
        pytest.skip("there is a GPU")
    with pytest.raises(RuntimeError) as error:
        tensors.from_numpy(np.ones(3))
    assert reason in str(error.value)


@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_jax(name, batch, jax_device):
    import jax

    sample = samples(batch)[name]
    results = sample(*(jax.device_put(x, jax_device) for x in sample.inputs))
    assert all(isinstance(result, jax.Array) and result.devices() == {jax_device} for result in results)
    assert_same(results, sample(), GPU_TOLERANCE)


def test_jax_bfloat16_that_is_still_being_computed(jax_device):
    import jax

    x = jax.device_put(np.random.default_rng(0).random((512, 512), np.float32), jax_device)
    for _ in range(8):
        x = jax.numpy.sin(x @ x)
    x = x.astype("bfloat16")
    assert_same(perceptops.topk(x, 4), perceptops.topk(np.asarray(x), 4))


def test_jax_transformations_are_refused():
    jax = pytest.importorskip("jax")
    for transform in (jax.jit, jax.grad):
        with pytest.raises(TypeError):
            transform(lambda x: perceptops.topk(x, 1).values[0])(np.ones(3, np.float32))


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gpu_without_an_array_library(name, batch):
    sample = samples(batch)[name]
    results = sample(*map(tensors.from_numpy, sample.inputs))
    tensors.synchronize()
    assert all(result.__dlpack_device__() == (2, 0) for result in results)
    assert_same(results, sample(), GPU_TOLERANCE)


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_cupy(name, batch, cupy):
    sample = samples(batch)[name]
    results = sample(*map(cupy.asarray, sample.inputs))
    assert all(type(result) is cupy.ndarray for result in results)
    assert_same([result.get() for result in results], sample(), GPU_TOLERANCE)


@pytest.mark.gpu
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("rows", [slice(None), slice(2, None)], ids=["hard", "easy"])
def test_cupy_float64_topk_is_exact(rows, largest, cupy):
    x = hard_float64_rows()[rows]
    results = perceptops.topk(cupy.asarray(x), 20, largest=largest)
    assert_same([result.get() for result in results], perceptops.topk(x, 20, largest=largest))


@pytest.mark.gpu
def test_cupy_conversions(cupy):
    attention, scatter = samples()["deformable_attention"], samples()["pillar_scatter"]
    value, _, _, locations, weights = attention.inputs
    [output] = attention(
        cupy.asfortranarray(cupy.asarray(value)),
        LEVELS,
        [0, 108, 138],
        cupy.asarray(locations, "f8"),
        weights,
    )
    assert_same([output.get()], attention(), GPU_TOLERANCE)
    features, coords, count = map(cupy.asarray, scatter.inputs)
    assert_same([scatter(features, coords.astype("i8"), count)[0].get()], scatter())


def delayed(cupy, values):
    """An array that holds zeros until the current stream has slept for a while."""
    source = cupy.asarray(values)
    array = cupy.zeros_like(source)
    cupy.cuda.get_current_stream().synchronize()
    sleep = 'extern "C" __global__ void doze() { for (int i = 0; i < 100; ++i) __nanosleep(1000000); }'
    cupy.RawKernel(sleep, "doze")((1,), (1,), ())
    array.data.copy_from_device_async(source.data, source.nbytes, cupy.cuda.get_current_stream())
    return array, source


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [lambda x: x, Foreign], ids=["cupy", "unknown"])
def test_work_on_a_side_stream_is_ordered(wrap, cupy):
    sample = samples()["topk"]
    with cupy.cuda.Stream(non_blocking=True):
        sample(wrap(cupy.asarray(sample.inputs[0] * 0)))  # loading a kernel would wait for the stream
        x, _source = delayed(cupy, sample.inputs[0])
        results = [cupy.from_dlpack(result).get() for result in sample(wrap(x))]
    assert_same(results, sample())


@pytest.mark.gpu
def test_strided_gpu_tensor_of_an_unknown_producer(cupy):
    x = samples()["topk"].inputs[0]
    assert_same(perceptops.topk(Foreign(cupy.asarray(x)[:, ::2]), 2), perceptops.topk(x[:, ::2], 2))
