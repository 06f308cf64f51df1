"""Makes TensorRT look for the nodes that we serve under our namespace alone."""

import onnx_ir as ir

from perceptops.onnx._model.plugins import NAMESPACE, Plugin, is_plugin, is_served
from perceptops.onnx._passes import BuilderBefore, Pass
from perceptops.onnx._report import Note


class SetNamespace(Pass):
    def concerns(self, node: ir.Node) -> bool:
        return is_plugin(node, self.facts.model)

    def change(self, titles: dict[ir.Node, str], builder_before: BuilderBefore) -> bool:
        for node in filter(self.concerns, titles):
            plugin = Plugin(node)
            if reason := plugin.why_not_served():
                self.report.left.append(Note(titles[node], reason))
                continue
            node.attributes.add(ir.AttrString("plugin_namespace", NAMESPACE))
            if not plugin.in_served_domain:
                node.domain = NAMESPACE
                self.facts.model.opset_imports.setdefault(NAMESPACE, 1)
            self.report.rewritten.append(Note(titles[node], f'the same node in the namespace "{NAMESPACE}"'))
        return any(map(is_served, titles))
