"""Says what perceptops makes of a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import onnx_ir as ir

from perceptops.onnx._model import files
from perceptops.onnx._model.graphs import describe_value, real_inputs
from perceptops.onnx._model.plugins import plugins_of
from perceptops.onnx._optimize import optimize_in_place
from perceptops.onnx._passes import run_passes
from perceptops.onnx._passes.declared_types import MendTypes
from perceptops.onnx._passes.topk import TENSORRT_MAX_K, ReplaceLargeTopK


def inspect(model: ir.Model | files.ProtoOrPath) -> str:
    """Lines on a model's inputs, outputs and plugin nodes, and on what `convert` and `optimize` would do."""
    if isinstance(model, str | os.PathLike):
        return "\n".join(_lines(files.load(Path(model))))  # External weights stay on disk.
    return "\n".join(_lines(files.copy_of("inspect", model)))


def _lines(model: ir.Model) -> Iterator[str]:
    for title, values in (("input", real_inputs(model.graph)), ("output", model.graph.outputs)):
        yield from (f"{title}: {describe_value(value)}" for value in values)

    plugins = plugins_of(model)
    served = sum(plugin.why_not_served() is None for plugin in plugins)
    count = f"{len(plugins)} plugin node{'s' * (len(plugins) > 1)}"
    yield f"{count}, {served} served" if plugins else "no plugin nodes"
    for plugin in plugins:
        yield f"  {plugin.title}"
        yield f'    domain "{plugin.node.domain}", version "{plugin.version}", namespace "{plugin.namespace}"'
        yield f"    {plugin.verdict()}"

    converted = run_passes(model.clone(), [MendTypes, ReplaceLargeTopK])
    for title, fault in converted.mended:
        yield f"{title}: {fault}. ONNX Runtime refuses that; `perceptops optimize` and `convert` mend it"
    for title, _ in converted.rewritten:
        yield f"{title} has a k past TensorRT's limit of {TENSORRT_MAX_K}: see `perceptops convert --topk`"

    optimized = optimize_in_place(model)
    for verb, notes in (("rewrite", optimized.rewritten), ("leave", optimized.left)):
        yield from (f"`perceptops optimize` would {verb} {title}: {text}" for title, text in notes)
