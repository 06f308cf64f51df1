"""Runs a model that has an inlet, on batches of pictures in the host's memory."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from perceptops._detection.decoding.finished import Arrays
from perceptops._detection.models.inlet import PIXELS, Port
from perceptops._detection.preparation import Placement, Preparation
from perceptops._detection.running.frames import Frame, write_pixels
from perceptops._runtime.session import open_session, reporting


def on_gpu(index: int) -> dict[str, str]:
    """The CUDA provider's option. Giving it makes the runtime print a warning, so 0 is left out."""
    return {"device_id": str(index)} if index else {}


class Batch(Protocol):
    """The inputs of up to so many pictures of one size. One thread at a time may use it."""

    inputs: dict[str, NDArray[Any]]  # On the host. `put` writes the pixels, and the caller the others.

    def put(self, row: int, frame: Frame, how: Preparation, placement: Placement) -> None: ...

    def let_go(self) -> None:
        """Returns when the frames that were put are no longer read."""

    def run(self, first: int, rows: int) -> Arrays:
        """Starts the network on these rows. Its outputs hold from `wait` until the next run.

        Those that only masks need may be on the GPU, where operators can take them at once.
        """

    def fetch(self, name: str, array: Any) -> NDArray[Any]:
        """An operator's result on the host, from `wait` until the name is used again."""

    def wait(self) -> None: ...

    def close(self) -> None:
        """Its memory may then serve another batch."""


class Runner(Protocol):
    device: str
    lanes: int  # How many batches can run at once with profit.

    def batch(self, ports: Mapping[str, Port], rows: int) -> Batch: ...


class _HostBatch:
    def __init__(self, session: Any, names: list[str], ports: Mapping[str, Port], rows: int) -> None:
        self._session, self._names = session, names
        make = np.empty if rows == 1 else np.zeros  # A model of fixed batch size reads the spare rows too.
        self.inputs = {name: make((rows, *port.shape), port.dtype) for name, port in ports.items()}

    def put(self, row: int, frame: Frame, how: Preparation, placement: Placement) -> None:
        write_pixels(frame.on_host(), how, placement, self.inputs[PIXELS][row : row + 1])

    def let_go(self) -> None:
        pass

    def run(self, first: int, rows: int) -> Arrays:
        feeds = {name: array[first : first + rows] for name, array in self.inputs.items()}
        with reporting("run the model"):
            return dict(zip(self._names, self._session.run(self._names, feeds), strict=True))

    def fetch(self, name: str, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def wait(self) -> None:
        pass

    def close(self) -> None:
        pass


class HostRunner:
    """Also serves the CUDA provider in a build of perceptops without CUDA."""

    lanes = 1

    def __init__(
        self, model: ir.Model, extents: Mapping[str, int], *, cuda: bool | None = False, index: int = 0
    ) -> None:
        """With `extents` that never change, the runtime works out the model's shapes only once."""
        self._session = open_session(model, cuda=cuda, extents=extents, cuda_options=on_gpu(index))
        self._names = [port.name for port in self._session.get_outputs()]
        self.device = "cpu" if len(self._session.get_providers()) == 1 else f"cuda:{index}"

    def batch(self, ports: Mapping[str, Port], rows: int) -> Batch:
        return _HostBatch(self._session, self._names, ports, rows)
