"""What the peers have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from ..results import Settings
from ..timing import Call
from ..workload import Workload


class NoSuchCallError(Exception):
    """A peer has nothing that does this row's job."""


@dataclass(frozen=True)
class Peer:
    name: str
    modules: tuple[str, ...]
    prepare: Callable[[Workload, Settings], Call]
    """Does what need not be timed, and gives the call."""
    verify: Callable[[Any, Any], None]
    """Takes its result and ours, and raises WrongResultError unless it did the same job."""
    devices: tuple[str, ...] = ("cpu",)
    capturable: bool = True

    def missing(self) -> list[str]:
        return [module for module in self.modules if find_spec(module) is None]


def onnx_session(
    operator: str, inputs: dict[str, str], outputs: dict[str, str], threads: int, **attributes: Any
) -> Any:
    """A session of one standard node. Tensors are given by name, with ONNX's name for their type."""
    import onnxruntime
    from onnx import TensorProto, helper

    def described(tensors: dict[str, str]) -> Sequence[Any]:
        return [
            helper.make_tensor_value_info(name, getattr(TensorProto, kind), None)
            for name, kind in tensors.items()
        ]

    node = helper.make_node(operator, list(inputs), list(outputs), **attributes)
    graph = helper.make_graph([node], operator, described(inputs), described(outputs))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
