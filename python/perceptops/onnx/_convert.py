"""Readies a model for TensorRT."""

from __future__ import annotations

from typing import overload

import onnx
import onnx_ir as ir

from perceptops.onnx._model.files import ProtoOrPath, changed_copy
from perceptops.onnx._passes import Pass, run_passes
from perceptops.onnx._passes.bytes import AvoidBytes
from perceptops.onnx._passes.declared_types import MendTypes
from perceptops.onnx._passes.namespace import SetNamespace
from perceptops.onnx._passes.topk import ReplaceLargeTopK
from perceptops.onnx._report import Report


@overload
def convert(model: ir.Model, *, topk: bool = False, namespace: bool = False) -> tuple[ir.Model, Report]: ...
@overload
def convert(
    model: ProtoOrPath, *, topk: bool = False, namespace: bool = False
) -> tuple[onnx.ModelProto, Report]: ...
def convert(
    model: ir.Model | ProtoOrPath, *, topk: bool = False, namespace: bool = False
) -> tuple[ir.Model | onnx.ModelProto, Report]:
    """A changed copy of a model, which is given as to `optimize`, and a report of the changes.

    `topk` puts our top-k in the place of each TopK whose k is past TensorRT's limit. `namespace` makes
    TensorRT take our plugins, whatever else is loaded. Wrongly declared types are always mended, and so
    are those that TensorRT's plugins cannot have.
    """
    return changed_copy("convert", model, lambda copy: convert_in_place(copy, topk=topk, namespace=namespace))


def convert_in_place(model: ir.Model, *, topk: bool = False, namespace: bool = False) -> Report:
    wanted: dict[type[Pass], bool] = {
        MendTypes: True,
        AvoidBytes: True,
        SetNamespace: namespace,
        ReplaceLargeTopK: topk,
    }
    return run_passes(model, [one for one in wanted if wanted[one]])
