"""A model's run on inputs of one shape, as a CUDA graph.

We capture it ourselves. ONNX Runtime's own graphs belong to the thread that made them, and while it captures
one, CUDA fails in every other thread.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime

from perceptops import _native
from perceptops._call import tensor
from perceptops._call.tensor import Tensor
from perceptops._detection.running.gpu_memory import Stream
from perceptops._detection.running.runners import on_gpu
from perceptops._runtime.session import dtype_of, open_session, reporting

# The sizes of their outputs depend on the values, which a graph cannot follow.
_COUNTING = ("Compress", "NonMaxSuppression", "NonZero", "PerceptopsOnnxNMS", "Unique")
_WARM_UPS = 2  # The runtime plans its memory in the first run, and takes it in the second.


def may_be_captured(model: ir.Model) -> bool:
    return not any(node.op_type in _COUNTING for node in model.graph.all_nodes())


def bind_inputs(session: Any, inputs: Mapping[str, Tensor]) -> Any:
    binding = session.io_binding()
    for name, given in inputs.items():
        binding.bind_input(name, "cuda", given.device, np.dtype(given.dtype).type, given.shape, given.address)
    return binding


def as_tensor(value: Any, port: Any, stream: Stream) -> Tensor:
    """One of the runtime's outputs on the GPU."""
    shape = tuple(value.shape())
    return Tensor(value, value.data_ptr(), dtype_of(port).name, shape, stream.device, stream=stream.handle)


class Graph:
    """Reads `inputs` and writes `outputs`, in the order of the stream that it was made on."""

    _handle = 0

    def __init__(
        self, model: ir.Model, extents: Mapping[str, int], first: Mapping[str, Tensor], stream: Stream
    ) -> None:
        """`first` is a real batch to try it on. A model that cannot be captured raises RuntimeError."""
        self._stream, self._free = stream, _native.cuda_free_graph
        # With this option the runtime refuses a model that computes partly on the CPU.
        options = on_gpu(stream.device) | {
            "user_compute_stream": str(stream.handle),
            "enable_cuda_graph": "1",
        }
        self._session = open_session(model, cuda=True, extents=extents, cuda_options=options)
        self.inputs = {
            name: tensor.empty(one.dtype, one.shape, stream.device, stream.handle)
            for name, one in first.items()
        }
        for name, given in first.items():
            tensor.copy(self.inputs[name], given)
        stream.wait()
        with reporting("capture the model"):
            self._capture()
        if not self._handle:
            raise RuntimeError("the model needs the CPU while it runs")

    def _capture(self) -> None:
        session, stream = self._session, self._stream
        binding, options = bind_inputs(session, self.inputs), onnxruntime.RunOptions()
        options.add_run_config_entry("gpu_graph_id", "-1")  # The runtime makes no graph of its own.
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        for port in session.get_outputs():
            binding.bind_output(port.name, "cuda", stream.device)
        session.run_with_iobinding(binding, options)
        stream.wait()
        self.outputs = {
            port.name: as_tensor(value, port, stream)
            for port, value in zip(session.get_outputs(), binding.get_outputs(), strict=True)
        }
        self._first_binding, binding = binding, bind_inputs(session, self.inputs)  # The outputs live in it.
        for name, output in self.outputs.items():
            binding.bind_ortvalue_output(name, output.owner)
        for _ in range(_WARM_UPS):
            session.run_with_iobinding(binding, options)
        stream.wait()
        _native.cuda_begin_capture(stream.device, stream.handle)
        try:
            session.run_with_iobinding(binding, options)
        finally:
            self._handle = _native.cuda_end_capture(stream.device, stream.handle)

    def launch(self) -> None:
        _native.cuda_launch_graph(self._stream.device, self._handle, self._stream.handle)

    def __del__(self) -> None:
        if self._handle:
            with suppress(RuntimeError):  # The device has failed or is unloading.
                self._free(self._stream.device, self._handle)
