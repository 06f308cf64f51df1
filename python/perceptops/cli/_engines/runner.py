"""Takes a sample the way that a user's model goes: ONNX, parser, builder, stored engine, execution."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from perceptops._call import tensor
from perceptops.cli._engines.samples import BATCH, Sample
from perceptops.tensorrt import library_path

_DIRT = 123

# The largest batch of each profile. The sample runs in the first two. A plugin that went by the last
# profile's workspace would have too little.
_LARGEST_BATCHES = (BATCH, 8 * BATCH, 1)


class Outcome(NamedTuple):
    ours_ran: bool
    outputs: list[NDArray[Any]]


def enqueue_count() -> int:
    count = ctypes.CDLL(library_path()).perceptops_tensorrt_enqueue_count
    count.restype = ctypes.c_uint64
    return int(count())


def _named_outputs(sample: Sample) -> dict[str, NDArray[Any]]:
    return {f"output_{i}": array for i, array in enumerate(sample.expected)}


def model_of(sample: Sample, namespace: str) -> onnx.ModelProto:
    """The node alone, with a dynamic batch."""

    def declare(name: str, array: NDArray[Any]) -> onnx.ValueInfoProto:
        shape: list[int | str] = [len(array) if name in sample.unbatched else "batch", *array.shape[1:]]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

    outputs = _named_outputs(sample)
    attributes = {**sample.attributes, "plugin_version": "1", "plugin_namespace": namespace}
    graph = helper.make_graph(
        [
            helper.make_node(
                sample.node, list(sample.inputs), list(outputs), "checked", domain="TRT", **attributes
            )
        ],
        sample.node,
        [declare(*item) for item in sample.inputs.items()],
        [declare(*item) for item in outputs.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("TRT", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def _need(result: Any, step: str) -> Any:
    """TensorRT reports a failure with None or False, and gives its reasons to the logger."""
    if result is None or result is False:
        raise RuntimeError(f"TensorRT could not {step}")
    return result


class Runner:
    """A builder and a runtime. With `load`, each has our library in its own registry."""

    def __init__(self, trt: Any, logger: Any, *, load: bool) -> None:
        self._trt, self._logger = trt, logger
        self._builder, self._runtime = trt.Builder(logger), trt.Runtime(logger)
        if load:
            for owner in (self._builder, self._runtime):
                _need(owner.get_plugin_registry().load_library(library_path()), f"load {library_path()}")

    def build(self, sample: Sample, namespace: str) -> Any:
        network = self._builder.create_network(0)
        parser = self._trt.OnnxParser(network, self._logger)
        _need(parser.parse(model_of(sample, namespace).SerializeToString()), "parse the model")
        config = self._builder.create_builder_config()
        batched = {name: array for name, array in sample.inputs.items() if name not in sample.unbatched}
        for largest in _LARGEST_BATCHES if batched else [BATCH]:
            profile = self._builder.create_optimization_profile()
            for name, array in batched.items():
                profile.set_shape(name, *((batch, *array.shape[1:]) for batch in (1, largest, largest)))
            config.add_optimization_profile(profile)
        return _need(self._builder.build_serialized_network(network, config), "build the engine")

    def run(self, sample: Sample, plan: Any) -> list[Outcome]:
        """One outcome for each profile that holds the sample."""
        engine = _need(self._runtime.deserialize_cuda_engine(plan), "open the engine")
        largest = _LARGEST_BATCHES[: engine.num_optimization_profiles]
        return [self._run_in(engine, i, sample) for i, batch in enumerate(largest) if batch >= BATCH]

    def _run_in(self, engine: Any, profile: int, sample: Sample) -> Outcome:
        context = _need(engine.create_execution_context(), "make an execution context")
        _need(context.set_optimization_profile_async(profile, 0), f"choose profile {profile}")
        for name, array in sample.inputs.items():
            _need(context.set_input_shape(name, array.shape), f"take the shape of {name}")
        outputs = {name: np.full_like(array, _DIRT) for name, array in _named_outputs(sample).items()}
        for name, array in outputs.items():
            if (shape := tuple(context.get_tensor_shape(name))) != array.shape:
                raise RuntimeError(f"{name} has the shape {shape} instead of {array.shape}")
        memory = {name: tensor.from_numpy(array) for name, array in {**sample.inputs, **outputs}.items()}
        for name, buffer in memory.items():
            _need(context.set_tensor_address(name, buffer.address), f"take the address of {name}")
        before = enqueue_count()
        _need(context.execute_async_v3(0), "run the engine")  # the copies below wait on this stream
        return Outcome(enqueue_count() > before, [np.array(memory[name]) for name in outputs])
