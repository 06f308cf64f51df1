"""Runs a model that has an inlet on a GPU, with one wait for each batch.

A batch has a stream of its own for its letterbox, copies and masks. So those overlap with another batch's
network, which runs on the runner's stream.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from threading import Lock
from typing import Any
from weakref import proxy

import onnx_ir as ir
from numpy.typing import NDArray

from perceptops._call import tensor
from perceptops._call.tensor import Tensor
from perceptops._detection.decoding.finished import Arrays
from perceptops._detection.models.inlet import PIXELS, Port, extents_for
from perceptops._detection.preparation import Placement, Preparation
from perceptops._detection.running.frames import Frame, needs_pillow, write_pixels
from perceptops._detection.running.gpu_graphs import Graph, as_tensor, bind_inputs, may_be_captured
from perceptops._detection.running.gpu_memory import Buffers, Stream
from perceptops._detection.running.runners import Batch, on_gpu
from perceptops._runtime.session import open_session, reporting

_MOST_GRAPHS = 6  # Each has a session of its own, with a copy of the weights.
# Opening a session waits for the whole device, which would spoil another's capture.
_OPENING = Lock()


class _GpuBatch:
    def __init__(self, runner: "GpuRunner", buffers: Buffers, ports: Mapping[str, Port], rows: int) -> None:
        # The runner holds its idle batches, and a cycle would delay the release of the GPU's memory.
        self._runner: GpuRunner = proxy(runner)
        self.buffers, self._stream = buffers, buffers.stream
        self.ports, self.rows = ports, rows
        self.inputs, self._pinned, self._on_gpu = {}, {}, {}
        for name, port in ports.items():
            self.inputs[name], self._pinned[name] = buffers.pinned(name, (rows, *port.shape), port.dtype)
            self._on_gpu[name] = buffers.on_gpu(name, (rows, *port.shape), port.dtype)
        self._borrowed: list[Tensor] = []

    def _upload(self, name: str, first: int, rows: int) -> None:
        size = self.inputs[name].nbytes // self.rows
        self._stream.copy(
            self._on_gpu[name].address + first * size, self._pinned[name] + first * size, rows * size
        )

    def put(self, row: int, frame: Frame, how: Preparation, placement: Placement) -> None:
        pixels = self._on_gpu[PIXELS]
        if frame.device == pixels.device and not needs_pillow(how, pixels.shape[1]):
            # Without a producer the call does not wait: we keep the frame until it has been read.
            self._borrowed.append(replace(tensor.from_dlpack(frame.pixels, pixels.stream), producer=None))
            write_pixels(self._borrowed[-1], how, placement, pixels.rows(row, 1))
        else:
            # The letterbox of a large frame is far smaller than the frame.
            write_pixels(frame.on_host(), how, placement, self.inputs[PIXELS][row : row + 1])
            self._upload(PIXELS, row, 1)

    def let_go(self) -> None:
        if self._borrowed:
            self._stream.wait()
            self._borrowed.clear()

    def run(self, first: int, rows: int) -> Arrays:
        inputs = self._on_gpu
        for name in inputs.keys() - {PIXELS}:
            self._upload(name, first, rows)
        if rows < self.rows:
            inputs = {name: whole.rows(first, rows) for name, whole in inputs.items()}
        return self._runner.run(inputs, self.buffers)

    def fetch(self, name: str, array: Any) -> NDArray[Any]:
        fetched, address = self.buffers.pinned(name, array.shape, array.dtype)
        self._stream.copy(address, array.address, array.nbytes)
        return fetched

    def wait(self) -> None:
        self._stream.wait()

    def close(self) -> None:
        self._borrowed.clear()
        self._runner.idle.append(self)


class GpuRunner:
    lanes = 2

    def __init__(self, model: ir.Model, index: int, maps: Collection[str], *, has_one_size: bool) -> None:
        """The outputs named in `maps` stay on the GPU."""
        self.device = f"cuda:{index}"
        self.idle: list[_GpuBatch] = []
        self._model, self._maps = model, maps
        with _OPENING:
            # A search for the fastest convolutions would be repeated for each new size of picture.
            options = on_gpu(index) | {"cudnn_conv_algo_search": "HEURISTIC"}
            self._session = open_session(model, cuda=True, cuda_options=options)
        self._stream, self._turn = Stream(index), Lock()
        self._graphs: dict[tuple[int, ...], Graph | None] = {}
        self._captures = may_be_captured(model)
        # A size that comes only once is not worth a graph.
        self._uses: Counter[tuple[int, ...]] = Counter()
        self._least_uses = 1 if has_one_size else 2

    def batch(self, ports: Mapping[str, Port], rows: int) -> Batch:
        try:
            last = self.idle.pop()
        except IndexError:
            return _GpuBatch(self, Buffers(self._stream.device), ports, rows)
        return (
            last if (last.ports, last.rows) == (ports, rows) else _GpuBatch(self, last.buffers, ports, rows)
        )

    def _graph_for(self, inputs: Mapping[str, Tensor]) -> Graph | None:
        rows, _, height, width = shape = inputs[PIXELS].shape
        if shape not in self._graphs and self._captures and len(self._graphs) < _MOST_GRAPHS:
            self._uses[shape] += 1
            if self._uses[shape] >= self._least_uses:
                try:
                    with _OPENING:
                        self._graphs[shape] = Graph(
                            self._model, extents_for(rows, (width, height)), inputs, self._stream
                        )
                except RuntimeError:  # The plain run gives the same results, or says what is wrong.
                    self._graphs[shape], self._captures = None, rows > 1
        return self._graphs.get(shape)

    def _replay(self, graph: Graph, inputs: Mapping[str, Tensor], buffers: Buffers) -> Arrays:
        for name, given in inputs.items():
            tensor.copy(graph.inputs[name], given)
        graph.launch()
        outputs: dict[str, Any] = {}
        for name, output in graph.outputs.items():
            if name in self._maps:
                outputs[name] = buffers.on_gpu(name, output.shape, output.dtype)
                self._stream.follow(buffers.stream)  # It may just have been allocated there.
                address = outputs[name].address
            else:
                outputs[name], address = buffers.pinned(name, output.shape, output.dtype)
            self._stream.copy(address, output.address, output.nbytes)
        return outputs

    def _run_plainly(self, inputs: Mapping[str, Tensor], stream: Stream) -> Arrays:
        stream.wait()
        ports = self._session.get_outputs()
        with reporting("run the model"):
            binding = bind_inputs(self._session, inputs)
            for port in ports:
                binding.bind_output(
                    port.name, *(("cuda", stream.device) if port.name in self._maps else ("cpu",))
                )
            self._session.run_with_iobinding(binding)
        return {
            port.name: as_tensor(value, port, stream) if port.name in self._maps else value.numpy()
            for port, value in zip(ports, binding.get_outputs(), strict=True)
        }

    def run(self, inputs: Mapping[str, Tensor], buffers: Buffers) -> Arrays:
        """The inputs and the outputs are ready in the order of the buffers' stream."""
        with self._turn:
            self._stream.follow(buffers.stream)
            if graph := self._graph_for(inputs):
                outputs = self._replay(graph, inputs, buffers)
                buffers.stream.follow(self._stream)
                return outputs
        return self._run_plainly(inputs, buffers.stream)
