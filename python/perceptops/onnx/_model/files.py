"""Loads and saves a model. External weights stay on disk, so a model of any size takes little memory.

onnx-ir's own reader is not used for weights: it refuses the links that download caches make.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from perceptops._io.atomic import refuse_to_replace
from perceptops.onnx._model import tensors
from perceptops.onnx._model.graphs import sort_nodes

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
    for tensor in tensors.external_tensors(proto):
        file = tensors.locate(tensor, path)
        sources.append(file)
        tensors.point_at(
            tensor,
            location=file,
            offset=tensors.entry_of(tensor, "offset"),
            length=tensors.entry_of(tensor, "length"),
        )
    try:
        model = from_proto(proto)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    model.meta[_SOURCES] = sources
    return model


def from_proto(proto: onnx.ModelProto) -> ir.Model:
    if any(tensors.sparse_tensors(proto)):
        proto = tensors.with_dense_tensors(proto)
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
    if external := list(tensors.external_tensors(proto)):
        with _weights_path(destination).open("wb") as copy:
            for tensor in external:
                offset, length = tensors.append(tensor, copy)
                tensors.point_at(
                    tensor, location=_weights_path(destination).name, offset=offset, length=length
                )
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
    locations = {tensors.entry_of(tensor, "location") for tensor in tensors.external_tensors(proto)}
    return any((model_path.parent / location).resolve() == weights.resolve() for location in locations)
