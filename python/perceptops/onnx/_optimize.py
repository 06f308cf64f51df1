"""Puts our operators in the place of slower spellings of them."""

from __future__ import annotations

from typing import Literal, overload

import onnx
import onnx_ir as ir

from perceptops.onnx._model.files import ProtoOrPath, changed_copy
from perceptops.onnx._passes import run_passes
from perceptops.onnx._passes.attention import ReplaceAttention
from perceptops.onnx._passes.declared_types import MendTypes
from perceptops.onnx._passes.suppression import ReplaceSuppression, ReplaceSuppressionForGpu
from perceptops.onnx._passes.topk import ReplaceTopK
from perceptops.onnx._report import Report

Device = Literal["cpu", "cuda"]

_SUPPRESSION = {"cpu": ReplaceSuppression, "cuda": ReplaceSuppressionForGpu}


@overload
def optimize(model: ir.Model, *, device: Device = "cpu") -> tuple[ir.Model, Report]: ...
@overload
def optimize(model: ProtoOrPath, *, device: Device = "cpu") -> tuple[onnx.ModelProto, Report]: ...
def optimize(
    model: ir.Model | ProtoOrPath, *, device: Device = "cpu"
) -> tuple[ir.Model | onnx.ModelProto, Report]:
    """A faster copy of a model, with the same inputs, outputs and results, and a report of the changes.

    Attention that is spelled out in GridSample nodes, NonMaxSuppression and TopK become nodes of perceptops,
    so a session needs `perceptops.onnxruntime.library_path()`. What cannot be proved to give the same result
    stays, and the report says why. Wrongly declared output types of plugin nodes are mended.

    The copy runs on either device. With `device="cuda"` it also gets the rewrites that gain only on a GPU.

    An onnx-ir model gives one of its kind, and has its own nodes sorted if they were out of order. A path is
    read by `onnx.load`, and gives a ModelProto.
    """
    return changed_copy("optimize", model, lambda copy: optimize_in_place(copy, device=device))


def optimize_in_place(model: ir.Model, *, device: Device = "cpu") -> Report:
    if device not in _SUPPRESSION:
        raise ValueError(f'optimize: device: expected "cpu" or "cuda", got {device!r}')
    return run_passes(model, [MendTypes, ReplaceAttention, ReplaceTopK, _SUPPRESSION[device]])
