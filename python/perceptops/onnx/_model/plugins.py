"""Finds a model's plugin nodes, and says whether perceptops serves them."""

from dataclasses import dataclass

import onnx
import onnx_ir as ir

from perceptops import _native
from perceptops._operators import NODES
from perceptops.onnx._model.graphs import attribute_of, titles_of

NAMESPACE = "perceptops"
# Of a node that we write: TensorRT then looks for it under our namespace alone.
OUR_PLUGIN = {"plugin_version": "1", "plugin_namespace": NAMESPACE}


@dataclass(frozen=True)
class Plugin:
    """A node that is neither an ONNX operator nor a call of one of the model's functions."""

    node: ir.Node
    title: str = ""

    @property
    def version(self) -> str:
        return self._text("plugin_version") or "1"

    @property
    def namespace(self) -> str:
        return self._text("plugin_namespace")

    @property
    def in_served_domain(self) -> bool:
        return self.node.domain in ("", *_native.onnx_domains())

    def why_not_served(self) -> str | None:
        served = NODES.get(self.node.op_type)
        if served is None:
            return "perceptops has no node of this name"
        if self.version not in served.versions:
            return f"perceptops has version {' and '.join(served.versions)}"
        return None

    def verdict(self) -> str:
        if reason := self.why_not_served():
            return f"not served: {reason}"
        notes = ["served"]
        if not self.in_served_domain:
            notes.append("ONNX Runtime needs its domain in the setting perceptops.extra_domains")
        if self.namespace not in ("", NAMESPACE):
            notes.append("TensorRT needs `perceptops convert --namespace`")
        return "; ".join(notes)

    def _text(self, name: str) -> str:
        value = attribute_of(self.node, name)
        return value if isinstance(value, str) else ""


def is_served(node: ir.Node) -> bool:
    return Plugin(node).why_not_served() is None


def is_plugin(node: ir.Node, model: ir.Model) -> bool:
    return node.op_identifier() not in model.functions and not onnx.defs.has(node.op_type, node.domain)


def plugins_of(model: ir.Model) -> list[Plugin]:
    return [Plugin(node, title) for node, title in titles_of(model).items() if is_plugin(node, model)]
