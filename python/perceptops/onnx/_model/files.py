"""Loads and saves a model. External weights stay on disk, so a model of any size takes little memory.

onnx-ir's own reader is not used for weights: it refuses the links that download caches make.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from perceptops._io.atomic import refuse_to_replace
from perceptops.onnx._model.graphs import sort_nodes

_PAGE = 4096  # Runtimes map a weight into memory only if it starts on a page.
_CHUNK = 1 << 24
_SOURCES = "perceptops.sources"

ProtoOrPath = onnx.ModelProto | str | os.PathLike[str]
_Result = TypeVar("_Result")


def load(path: Path) -> ir.Model:
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(path.read_bytes())
    except DecodeError as error:
        raise ValueError(f"{path} is not an ONNX model, or it is cut off") from error
    if not proto.HasField("graph"):
        raise ValueError(f"{path} is not an ONNX model: it has no graph")
    sources = [path]
    for tensor in _external_tensors(proto):
        file = _locate(tensor, path)
        sources.append(file)
        _point_at(tensor, location=file, offset=_entry(tensor, "offset"), length=_entry(tensor, "length"))
    try:
        model = from_proto(proto)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    model.meta[_SOURCES] = sources
    return model


def from_proto(proto: onnx.ModelProto) -> ir.Model:
    if any(_sparse_tensors(proto)):
        proto = _with_dense_tensors(proto)
    try:
        model = ir.serde.deserialize_model(proto)
        sort_nodes(model)
    except (ir.serde.SerdeError, ValueError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ValueError(f"the model is not valid: {cause}") from error
    return model


def copy_of(caller: str, model: ir.Model | ProtoOrPath) -> ir.Model:
    if isinstance(model, ir.Model):
        sort_nodes(model)
        return model.clone()
    if not isinstance(model, onnx.ModelProto | str | os.PathLike):
        raise TypeError(
            f"{caller}: expected a ModelProto, an onnx-ir model or a path, got {type(model).__name__}"
        )
    return from_proto(model if isinstance(model, onnx.ModelProto) else onnx.load(model))


def changed_copy(
    caller: str, model: ir.Model | ProtoOrPath, change: Callable[[ir.Model], _Result]
) -> tuple[ir.Model | onnx.ModelProto, _Result]:
    """The copy of an onnx-ir model is one too, and any other is a ModelProto."""
    copy = copy_of(caller, model)
    result = change(copy)
    return copy if isinstance(model, ir.Model) else ir.serde.serialize_model(copy), result


def path_of(model: ir.Model) -> Path:
    """The file that a model was loaded from."""
    return Path(model.meta[_SOURCES][0])


def sources_of(model: ir.Model) -> set[Path]:
    """That file, and those of its external weights."""
    return set(model.meta[_SOURCES])


def save(model: ir.Model, destination: Path) -> None:
    """Write a loaded model, and point it at a copy of its external weights beside it."""
    proto = ir.serde.serialize_model(model)
    if tensors := list(_external_tensors(proto)):
        with _weights_path(destination).open("wb") as copy:
            for tensor in tensors:
                offset, length = _append(tensor, copy)
                _point_at(tensor, location=_weights_path(destination).name, offset=offset, length=length)
    destination.write_bytes(proto.SerializeToString())


def refuse_to_lose_files(model: ir.Model, destination: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise if saving the model would overwrite its sources, other inputs, or another model's weights."""
    sources, weights = sources_of(model), _weights_path(destination)
    has_weights = len(sources) > 1
    for written in (destination, weights) if has_weights else (destination,):
        refuse_to_replace(written, [*sources, *inputs])
    if not (has_weights and weights.exists()):
        return
    # A model that was copied or renamed still reads its weights under their old name.
    others = [path for path in destination.parent.glob("*.[oO][nN][nN][xX]") if path.name != destination.name]
    reader = next((path for path in others if _reads(path, weights)), None)
    if reader or not _reads(destination, weights):
        whose = f"holds the weights of {reader}" if reader else "may hold another model's weights"
        raise ValueError(
            f"writing {destination} would overwrite {weights}, which {whose}: choose another name"
        )


def _weights_path(model_path: Path) -> Path:
    return model_path.with_name(model_path.name + ".data")


def _reads(model_path: Path, weights: Path) -> bool:
    try:
        proto = onnx.ModelProto.FromString(model_path.read_bytes())
    except (OSError, DecodeError):
        return False
    locations = {_entry(tensor, "location") for tensor in _external_tensors(proto)}
    return any((model_path.parent / location).resolve() == weights.resolve() for location in locations)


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


def _sparse_tensors(proto: onnx.ModelProto) -> Iterator[onnx.SparseTensorProto]:
    for body in _bodies(proto):
        yield from getattr(body, "sparse_initializer", ())
        yield from (one.sparse_tensor for one in _attributes(body) if one.HasField("sparse_tensor"))


def _external_tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    tensors = [part for sparse in _sparse_tensors(proto) for part in (sparse.values, sparse.indices)]
    for body in _bodies(proto):
        tensors += getattr(body, "initializer", ())
        tensors += [tensor for attribute in _attributes(body) for tensor in (attribute.t, *attribute.tensors)]
    return (tensor for tensor in tensors if tensor.data_location == onnx.TensorProto.EXTERNAL)


def _with_dense_tensors(proto: onnx.ModelProto) -> onnx.ModelProto:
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


def _entry(tensor: onnx.TensorProto, key: str) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == key), "")


def _point_at(tensor: onnx.TensorProto, **entries: object) -> None:
    del tensor.external_data[:]
    for key, value in entries.items():
        if value != "":
            tensor.external_data.add(key=key, value=str(value))


def _locate(tensor: onnx.TensorProto, source: Path) -> Path:
    location = _entry(tensor, "location")
    path = (source.parent / location).resolve()
    # A model must not pull other files into its copy. Download caches link both into one folder elsewhere.
    if not any(folder in path.parents for folder in (source.parent.resolve(), source.resolve().parent)):
        raise ValueError(f"{source}: weight {tensor.name!r} lies in {location!r}, outside the model's folder")
    return path


def _append(tensor: onnx.TensorProto, copy: BinaryIO) -> tuple[int, int]:
    """Gives the offset and the length of the tensor's bytes in the copy."""
    path = Path(_entry(tensor, "location"))
    if not path.is_file():
        raise ValueError(f"the weights file {path} is missing; it belongs beside the model")
    size = path.stat().st_size
    start = int(_entry(tensor, "offset") or 0)
    length = int(_entry(tensor, "length") or size - start)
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
