"""The compiled operators. Nothing here is public.

A type is NumPy's name for it, such as "float32". A device is a GPU's index, or -1 for the CPU.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, type_check_only

__version__: str

# An input's type, shape, memory (an address or a buffer), and strides in elements or None.
View = tuple[str, Sequence[int], object, Sequence[int] | None]

@type_check_only
class Port(Protocol):
    """An input takes any of `types`, or the type of input `like`. An output has its type, or that input's."""

    name: str
    types: tuple[str, ...]
    like: int | None
    optional: bool
    repeated: bool
    strided: bool  # the kernels read it where it lies
    added: int  # which of the operator's extensions brought it; 0 if it was there from the start
    replaces: tuple[str, ...]  # attributes that are not used when it is given

@type_check_only
class Attribute(Protocol):
    name: str
    kind: Literal["int", "float", "bool", "str"]
    length: int  # 0 for any
    added: int
    choices: tuple[str, ...]  # of a "str"; a node holds the position of one

@type_check_only
class Field(Attribute, Protocol):
    default: Any

@type_check_only
class NodeAttribute(Attribute, Protocol):
    field: str | None  # the operator's attribute; None where it states the first input's type
    optional: bool

@type_check_only
class Operator(Protocol):
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[Field, ...]
    internal: bool  # it serves only nodes, or a function that torch.ops does not offer
    counted: bool  # the size of its outputs depends on the data

@type_check_only
class Node(Protocol):
    """An operator under a name that models use."""

    name: str
    versions: tuple[str, ...]
    operator: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[NodeAttribute, ...]
    defaults: Mapping[str, Any]  # by field: its value where the node does not state it

def operators() -> tuple[Operator, ...]: ...
def nodes() -> tuple[Node, ...]: ...
def onnx_domains() -> tuple[str, ...]: ...
def why_no_cuda() -> str:
    """Why CUDA kernels cannot run in this process; empty if they can."""

def describe(
    operator: str, attributes: Mapping[str, object], inputs: Sequence[tuple[str, Sequence[Any]] | None], /
) -> list[tuple[str, tuple[Any, ...]]]:
    """Each output's type and shape, from the inputs'. An extent may be anything that adds and multiplies.

    An output's extent that depends on the data is None.
    """

def run(
    operator: str,
    inputs: Sequence[View | None],
    attributes: Mapping[str, object],
    targets: Sequence[tuple[object, View] | None],
    batchless: tuple[int, ...],
    squeezed: tuple[int, ...],
    allocate: Callable[[tuple[int, ...], str], tuple[object, object]],
    device: int,
    stream: int,
    max_threads: int,
    /,
) -> list[Any]:
    """The long way: runs an operator without the GIL, and gives the arrays that hold its outputs.

    These are the targets' arrays if all of them fit. Otherwise `allocate` takes a shape and a type, and gives
    a new array and its memory.
    """

@type_check_only
class _ShortWay:
    def run(
        self,
        operator: str,
        inputs: list[Any],
        attributes: dict[str, Any],
        out: list[Any] | None,
        batchless: tuple[int, ...],
        squeezed: tuple[int, ...],
        /,
    ) -> list[Any] | None:
        """A whole call with no Python in it. None unless it is valid and reads every input in place."""

class NumpyShortWay(_ShortWay):
    def __init__(self, array_type: type, types: Mapping[str, object], table: object, /) -> None: ...

class TorchShortWay(_ShortWay):
    def __init__(
        self, table: object, types: Mapping[str, object], torch: Mapping[str, object], /
    ) -> None: ...

def import_dlpack(capsule: object, /) -> tuple[object, int, int, int, tuple[int, ...], tuple[int, ...]]:
    """The memory's owner, its address, DLPack's type code and bits, its shape, and strides in elements."""

def export_dlpack(
    owner: object, address: int, code: int, bits: int, shape: Sequence[int], device: int, /
) -> Any:
    """An object with `__dlpack__`, over dense memory."""

# src/hosts/python/cuda.h describes these. The stream 0 is the legacy default one.
def cuda_allocate(device: int, size: int, stream: int, /) -> int: ...
def cuda_free(device: int, address: int, shared: bool, stream: int, /) -> None: ...
def cuda_copy(device: int, to: int, source: int, size: int, stream: int, /) -> None: ...
def cuda_synchronize(device: int, stream: int, /) -> None: ...

# Only a build with CUDA has these.
def cuda_allocate_pinned(device: int, size: int, /) -> int: ...
def cuda_free_pinned(device: int, address: int, /) -> None: ...
def cuda_create_stream(device: int, /) -> int: ...
def cuda_order(device: int, earlier: int, later: int, /) -> None: ...
def cuda_begin_capture(device: int, stream: int, /) -> None: ...
def cuda_end_capture(device: int, stream: int, /) -> int: ...
def cuda_launch_graph(device: int, graph: int, stream: int, /) -> None: ...
def cuda_free_graph(device: int, graph: int, /) -> None: ...
