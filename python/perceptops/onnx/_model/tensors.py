"""Finds the sparse and the external tensors in a model's message, and copies the latter."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_ir as ir

_PAGE = 4096  # Runtimes map a weight into memory only if it starts on a page.
_CHUNK = 1 << 24


def _bodies(proto: onnx.ModelProto) -> list[onnx.GraphProto | onnx.FunctionProto]:
    bodies: list[onnx.GraphProto | onnx.FunctionProto] = [proto.graph, *proto.functions]
    for body in bodies:
        for attribute in _attributes(body):
            bodies += [attribute.g] if attribute.HasField("g") else attribute.graphs
    return bodies


def _attributes(body: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.AttributeProto]:
    yield from getattr(body, "attribute_proto", ())
    for node in body.node:
        yield from node.attribute


def sparse_tensors(proto: onnx.ModelProto) -> Iterator[onnx.SparseTensorProto]:
    for body in _bodies(proto):
        yield from getattr(body, "sparse_initializer", ())
        yield from (one.sparse_tensor for one in _attributes(body) if one.HasField("sparse_tensor"))


def external_tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    tensors = [part for sparse in sparse_tensors(proto) for part in (sparse.values, sparse.indices)]
    for body in _bodies(proto):
        tensors += getattr(body, "initializer", ())
        tensors += [tensor for attribute in _attributes(body) for tensor in (attribute.t, *attribute.tensors)]
    return (tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL)


def with_dense_tensors(proto: onnx.ModelProto) -> onnx.ModelProto:
    """onnx-ir would drop sparse weights. Runtimes make them dense too."""

    def dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
        values, at = (ir.serde.deserialize_tensor(part).numpy() for part in (sparse.values, sparse.indices))
        array = np.zeros(sparse.dims, values.dtype)
        array.flat[at if at.ndim == 1 else np.ravel_multi_index(tuple(at.T), array.shape)] = values
        return onnx.numpy_helper.from_array(array, sparse.values.name)

    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    for body in _bodies(copy):
        if isinstance(body, onnx.GraphProto):
            body.initializer.extend(map(dense, body.sparse_initializer))
            del body.sparse_initializer[:]
        for attribute in _attributes(body):
            if attribute.name == "sparse_value":
                attribute.CopyFrom(onnx.helper.make_attribute("value", dense(attribute.sparse_tensor)))
    return copy


def entry_of(tensor: onnx.TensorProto, key: str) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == key), "")


def point_at(tensor: onnx.TensorProto, **entries: object) -> None:
    del tensor.external_data[:]
    for key, value in entries.items():
        if value != "":
            tensor.external_data.add(key=key, value=str(value))


def locate(tensor: onnx.TensorProto, source: Path) -> Path:
    location = entry_of(tensor, "location")
    path = (source.parent / location).resolve()
    # A model must not pull other files into its copy. Download caches link both into one folder elsewhere.
    if not any(folder in path.parents for folder in (source.parent.resolve(), source.resolve().parent)):
        raise ValueError(f"{source}: weight {tensor.name!r} lies in {location!r}, outside the model's folder")
    return path


def append(tensor: onnx.TensorProto, copy: BinaryIO) -> tuple[int, int]:
    """Gives the offset and the length of the tensor's bytes in the copy."""
    path = Path(entry_of(tensor, "location"))
    if not path.is_file():
        raise ValueError(f"the weights file {path} is missing; it belongs beside the model")
    size = path.stat().st_size
    start = int(entry_of(tensor, "offset") or 0)
    length = int(entry_of(tensor, "length") or size - start)
    if min(start, length) < 0 or start + length > size:
        raise ValueError(
            f"{path} is cut off: weight {tensor.name!r} is {length} bytes from {start} of {size}"
        )
    offset = copy.seek(copy.tell() + (-copy.tell() % _PAGE if length >= _PAGE else 0))
    with path.open("rb") as file:
        file.seek(start)
        for done in range(0, length, _CHUNK):
            copy.write(file.read(min(_CHUNK, length - done)))
    return offset, length
