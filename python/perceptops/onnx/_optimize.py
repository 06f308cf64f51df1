"""Puts our operators in the place of slower spellings of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Protocol, overload

import onnx
import onnx_ir as ir

from perceptops.onnx._model import files
from perceptops.onnx._model.builder import Builder, FreshNames, replace
from perceptops.onnx._model.graphs import inline_functions, remove_unused, sort_nodes, titles_of
from perceptops.onnx._passes.attention import find_attention, is_grid_sample
from perceptops.onnx._passes.declared_types import mend_types
from perceptops.onnx._passes.suppression import is_suppression, read_suppression
from perceptops.onnx._passes.topk import is_topk, read_topk
from perceptops.onnx._report import Left, Note, Report
from perceptops.onnx._shapes import Facts


class Rewrite(Protocol):
    @property
    def summary(self) -> str: ...

    def write(self, builder_before: Callable[[ir.Node], Builder]) -> dict[ir.Value, ir.Value]:
        """Adds the new nodes, and gives the new value for each old one."""


@overload
def optimize(model: ir.Model) -> tuple[ir.Model, Report]: ...
@overload
def optimize(model: onnx.ModelProto | str | os.PathLike[str]) -> tuple[onnx.ModelProto, Report]: ...
def optimize(
    model: ir.Model | onnx.ModelProto | str | os.PathLike[str],
) -> tuple[ir.Model | onnx.ModelProto, Report]:
    """A faster copy of a model, with the same inputs, outputs and results, and a report of the changes.

    Attention that is spelled out in GridSample nodes, NonMaxSuppression and TopK become nodes of perceptops,
    so a session needs `perceptops.onnxruntime.library_path()`. What cannot be proved to give the same result
    stays, and the report says why. Wrongly declared output types of plugin nodes are mended.

    An onnx-ir model gives one of its kind, and has its own nodes sorted if they were out of order. A path is
    read by `onnx.load`, and gives a ModelProto.
    """
    if isinstance(model, ir.Model):
        sort_nodes(model)
        copy = model.clone()
        return copy, optimize_in_place(copy)
    if isinstance(model, str | os.PathLike):
        model = onnx.load(model)
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(
            f"optimize: expected a ModelProto, an onnx-ir model or a path, got {type(model).__name__}"
        )
    copy = files.from_proto(model)
    report = optimize_in_place(copy)
    return ir.serde.serialize_model(copy), report


def optimize_in_place(model: ir.Model) -> Report:
    report = Report(mended=mend_types(model))
    if any(map(_is_candidate, titles_of(model))):
        inline_functions(model, lambda _: True)
    titles, facts, names = titles_of(model), Facts(model), FreshNames(model)

    def builder_before(node: ir.Node) -> Builder:
        return Builder(model, names, node.name or node.op_type, node)

    # All is read before anything is replaced, since the facts are those of the old values.
    changes: dict[ir.Value, ir.Value] = {}
    for nodes, found in list(_find(titles, facts)):
        title = titles[nodes[0]] + (f" and {len(nodes) - 1} more" if len(nodes) > 1 else "")
        if isinstance(found, Left):
            report.left.append(Note(title, str(found)))
        else:
            changes |= found.write(builder_before)
            report.rewritten.append(Note(title, found.summary))
    for old, new in changes.items():
        replace(old, new)
    if changes:
        remove_unused(model)
    return report


def _is_candidate(node: ir.Node) -> bool:
    return is_grid_sample(node) or is_suppression(node) or is_topk(node)


def _find(titles: dict[ir.Node, str], facts: Facts) -> Iterator[tuple[list[ir.Node], Rewrite | Left]]:
    yield from find_attention(list(titles), facts)
    for node, title in titles.items():
        if is_topk(node):
            topk = read_topk(node, title, facts)
            why_not = topk.why_not_served() or topk.why_not_better()
            yield [node], Left(why_not) if why_not else topk
        elif is_suppression(node):
            try:
                yield [node], read_suppression(node, facts)
            except Left as reason:
                yield [node], reason
