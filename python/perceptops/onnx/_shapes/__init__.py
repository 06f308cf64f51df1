"""Infers the types, shapes and small contents of a model's values, with symbols for what varies.

It starts from the fixed extents of the model's inputs, which runtimes check. It believes no other declared
shape, since editing a model makes them stale, and no extent's name, since nothing checks those.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat
from math import prod
from pathlib import Path

import numpy as np
import onnx_ir as ir
import sympy

from perceptops.onnx._model.graphs import extents_of, is_standard, opset_of, subgraphs_of
from perceptops.onnx._model.plugins import is_served
from perceptops.onnx._shapes.constraints import Constraints
from perceptops.onnx._shapes.contents import CONTENTS_RULES, split_parts, stored
from perceptops.onnx._shapes.extents import Extent, is_fixed, is_known
from perceptops.onnx._shapes.fact import Fact, Operands, Unknown
from perceptops.onnx._shapes.fusions import fused_output
from perceptops.onnx._shapes.schemas import inferred_by_onnx, plugin_outputs
from perceptops.onnx._shapes.shapes import SHAPE_RULES, WINDOWS

__all__ = ["Fact", "Facts", "Origin"]

_FIRST_WITH_OVERRIDABLE_WEIGHTS = 4  # The IR version from which a weight that is also an input may be fed.
# Besides Unknown, what a rule raises on a node that no runtime would accept.
_NO_ANSWER = (Unknown, ArithmeticError, IndexError, TypeError, ValueError)


@dataclass(frozen=True)
class Origin:
    """Where a symbol can be read as the model runs: an extent of a value, or one of its elements."""

    value: ir.Value
    position: int
    is_extent: bool


class Facts:
    """Looks at a node once, when something that depends on it is first asked for.

    The facts hold in every run that reaches the graph `within`, by default the main one, and succeeds.
    """

    def __init__(self, model: ir.Model, within: ir.Graph | None = None) -> None:
        self.model = model
        self.origins: dict[str, Origin] = {}  # By the symbols' names.
        self._certain_to_run = (model.graph, within)
        self._known: dict[ir.Value, Fact] = {}
        self._visited: set[ir.Node] = set()
        self._constraints = Constraints()
        # These show that a picture is not empty, which arithmetic on its height and width relies on.
        self._first_to_look_at = [node.outputs[0] for node in model.graph if is_standard(node, *WINDOWS)]

    def of(self, value: ir.Value | None) -> Fact:
        if value is None:
            return Fact()
        # It does not recurse, since a model is deeper than Python's stack.
        pending = [(wanted, False) for wanted in (value, *reversed(self._first_to_look_at))]
        self._first_to_look_at = []
        while pending:
            wanted, is_ready = pending.pop()
            node = wanted.producer()
            if wanted in self._known:
                continue
            if node is None or is_standard(node, "Constant"):
                self._known[wanted] = self._given(wanted)
            elif is_ready:
                self.update(node)
            elif node not in self._visited:
                self._visited.add(node)
                pending += [(wanted, True), *((source, False) for source in _sources(node))]
        self._known[value] = self._constraints.applied_to(self._known[value])
        return self._known[value]

    def operands(self, node: ir.Node) -> Operands:
        inputs = [None if value is None else self.of(value) for value in node.inputs]
        return Operands(node, inputs, opset_of(self.model))

    def integers(self, value: ir.Value | None) -> list[int] | None:
        contents = self.of(value).contents
        fixed = contents is not None and all(isinstance(number, int) for number in contents.flat)
        return list(contents.flat) if fixed and contents is not None else None

    def number(self, value: ir.Value | None) -> float | None:
        """The one number that fills a tensor."""
        contents = self.of(value).contents
        numbers = set() if contents is None else set(contents.flat)
        return numbers.pop() if len(numbers) == 1 and all(map(is_fixed, numbers)) else None

    def declare(self, value: ir.Value, fact: Fact) -> None:
        """Of the output of a node that the caller has added."""
        self._known[value] = fact

    def update(self, node: ir.Node) -> None:
        """Infer a node's outputs, for the first time or after its inputs were changed."""
        operands = self.operands(node)
        if node.graph in self._certain_to_run and self._constraints.learn_from(operands):
            operands = self.operands(node)
        if is_standard(node, "If"):
            outputs = self._of_branches(node)
        elif is_served(node):
            outputs = plugin_outputs(operands)
        else:
            outputs = inferred_by_onnx(operands) or [self._declared(value) for value in node.outputs]
            with suppress(*_NO_ANSWER):
                outputs[0] = fused_output(operands, outputs[0])
        rules = node.op_type if node.domain == "" else ""
        with suppress(KeyError, *_NO_ANSWER):
            shapes = SHAPE_RULES[rules](operands)
            outputs = [Fact(fact.dtype, tuple(shape)) for fact, shape in zip(outputs, shapes, strict=True)]
        if rules == "Split":
            with suppress(*_NO_ANSWER):
                outputs = split_parts(operands, outputs)
        for value, fact in zip(node.outputs, chain(outputs, repeat(Fact())), strict=False):
            contents = fact.contents
            if fact.is_small:
                with suppress(KeyError, *_NO_ANSWER):
                    contents = np.array(CONTENTS_RULES[rules](operands, fact), object).reshape(fact.shape)
            self._known[value] = self._completed(value, Fact(fact.dtype, fact.shape, contents))

    def _given(self, value: ir.Value) -> Fact:
        overridable = value.is_graph_input() and self.model.ir_version >= _FIRST_WITH_OVERRIDABLE_WEIGHTS
        tensor = None if overridable else ir.convenience.get_const_tensor(value)
        if tensor is None:
            return self._completed(value, self._declared(value))
        fact = Fact(tensor.dtype, tuple(tensor.shape.numpy()))
        # A weight that was not loaded with its model would be looked for in the working folder.
        if isinstance(tensor, ir.ExternalTensor) and not Path(tensor.path).is_absolute():
            return fact
        if fact.is_small:
            with suppress(OSError, ValueError):  # Saving or running the model names a damaged file.
                return Fact(
                    fact.dtype, fact.shape, np.array(tensor.numpy().tolist(), object).reshape(fact.shape)
                )
        return fact

    def _declared(self, value: ir.Value) -> Fact:
        """Runtimes check every declared type as they load a model."""
        if not isinstance(value.type, ir.TensorType):
            return Fact()
        extents = extents_of(value)
        if extents is None or not (value.is_graph_input() and value.graph is self.model.graph):
            return Fact(value.dtype)
        return Fact(value.dtype, tuple(extent if isinstance(extent, int) else None for extent in extents))

    def _of_branches(self, node: ir.Node) -> list[Fact]:
        branches = dict(subgraphs_of(node))
        taken = list(branches.values())
        if (condition := self.number(node.inputs[0])) is not None:
            taken = [branches["then_branch" if condition else "else_branch"]]

        def common(*numbers: Extent) -> Extent | None:
            symbols = getattr(numbers[0], "free_symbols", ())
            inside = any(self.origins[symbol.name].value.graph in taken for symbol in symbols)
            return None if inside or len(set(numbers)) > 1 else numbers[0]

        outputs = []
        for values in zip(*(branch.outputs for branch in taken), strict=False):
            facts = [self.of(value) for value in values]
            shapes = [fact.shape for fact in facts if fact.shape is not None]
            agree = len(shapes) == len(facts) and len(set(map(len, shapes))) == 1
            contents = facts[0].contents if len(facts) == 1 else None
            contents = None if contents is None else np.frompyfunc(common, 1, 1)(contents)
            outputs.append(Fact(facts[0].dtype, tuple(map(common, *shapes)) if agree else None, contents))
        return outputs

    def _completed(self, value: ir.Value, fact: Fact) -> Fact:
        """Gives each unknown extent, and each unknown element of a small integer tensor, a symbol."""
        if fact.shape is None:
            return Fact(fact.dtype)
        shape = tuple(
            extent if is_known(extent) else self._symbol(Origin(value, axis, is_extent=True))
            for axis, extent in enumerate(fact.shape)
        )
        if fact.dtype is None or not fact.is_small:
            return Fact(fact.dtype, shape)
        numbers: list[Extent | None] = [None] * prod(shape)
        if fact.contents is not None:
            numbers = [stored(number, fact.dtype) for number in np.ravel(fact.contents)]
        if None in numbers and fact.dtype not in (ir.DataType.INT32, ir.DataType.INT64):
            return Fact(fact.dtype, shape)
        numbers = [
            self._symbol(Origin(value, at, is_extent=False)) if number is None else number
            for at, number in enumerate(numbers)
        ]
        return Fact(fact.dtype, shape, np.array(numbers, object).reshape(shape))

    def _symbol(self, origin: Origin) -> sympy.Symbol:
        symbol = sympy.Symbol(f"n{len(self.origins)}", integer=True, nonnegative=origin.is_extent or None)
        self.origins[symbol.name] = origin
        return symbol


def _sources(node: ir.Node) -> Sequence[ir.Value]:
    branches = [value for _, graph in subgraphs_of(node) for value in graph.outputs]
    return [value for value in (*node.inputs, *branches) if value is not None]
