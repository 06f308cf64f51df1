"""The changes to a model, one in each module, and what they share. onnx-ir's pass manager runs them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import onnx_ir as ir

from perceptops.onnx._model.builder import Builder, FreshNames, replace
from perceptops.onnx._model.graphs import inline_functions, remove_unused, sort_nodes, titles_of
from perceptops.onnx._report import Left, Note, Report
from perceptops.onnx._shapes import Facts

BuilderBefore = Callable[[ir.Node], Builder]


class Pass(ir.passes.InPlacePass):
    """Changes a model in place, and notes what it did. The passes of a run share the facts and the report."""

    def __init__(self, facts: Facts, report: Report) -> None:
        self.facts = facts
        self.report = report

    @abstractmethod
    def concerns(self, node: ir.Node) -> bool:
        """A model without such a node is not looked at."""

    @abstractmethod
    def change(self, titles: dict[ir.Node, str], builder_before: BuilderBefore) -> bool:
        """Says whether it changed the model, all of whose nodes are in `titles`."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        if not any(map(self.concerns, model.graph.all_nodes())):
            return ir.passes.PassResult(model, modified=False)
        names = FreshNames(model)
        changed = self.change(
            titles_of(model), lambda node: Builder(model, names, node.name or node.op_type, node)
        )
        return ir.passes.PassResult(model, changed)


class Rewrite(Protocol):
    @property
    def summary(self) -> str: ...

    def write(self, builder_before: BuilderBefore) -> dict[ir.Value, ir.Value]:
        """Adds the new nodes, and gives the new value for each old one."""


class Replace(Pass):
    """Puts new nodes in the place of old ones."""

    def read(self, node: ir.Node) -> Rewrite | None:
        """Raises Left to say why the node stays. With None it stays, and is not worth a word."""
        return None

    def find(self, nodes: list[ir.Node]) -> Iterator[tuple[Sequence[ir.Node], Rewrite | Left]]:
        """A pass that replaces groups of nodes has its own, in place of `read`."""
        for node in nodes:
            try:
                if rewrite := self.read(node):
                    yield [node], rewrite
            except Left as reason:
                yield [node], reason

    def change(self, titles: dict[ir.Node, str], builder_before: BuilderBefore) -> bool:
        changes: dict[ir.Value, ir.Value] = {}
        # All is read before anything is replaced, since the proofs are about the old nodes.
        for nodes, found in list(self.find(list(filter(self.concerns, titles)))):
            title = titles[nodes[0]] + (f" and {len(nodes) - 1} more" if len(nodes) > 1 else "")
            if isinstance(found, Left):
                self.report.left.append(Note(title, str(found)))
            else:
                changes |= found.write(builder_before)
                self.report.rewritten.append(Note(title, found.summary))
        for old, new in changes.items():
            self.facts.declare(new, self.facts.of(old))
            replace(old, new)
        if changes:
            remove_unused(self.facts.model)
            sort_nodes(self.facts.model)  # A new node may read an extent that the file computes later.
        return bool(changes)


def run_passes(model: ir.Model, kinds: Iterable[type[Pass]]) -> Report:
    facts, report = Facts(model), Report()
    passes = [kind(facts, report) for kind in kinds]
    inline_functions(model, lambda node: any(one.concerns(node) for one in passes))
    ir.passes.PassManager(passes)(model)
    return report
