"""Names a model's nodes and values for a user, and runs onnx-ir's passes."""

from collections.abc import Callable, Iterator
from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common

Extents = list[int | str | None]  # A number, a name, or None for an extent that has neither.


def subgraphs_of(node: ir.Node) -> Iterator[tuple[str, ir.Graph]]:
    for name, attribute in node.attributes.items():
        if attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref():
            yield name, attribute.as_graph()


def titles_of(model: ir.Model) -> dict[ir.Node, str]:
    """Every node, such as "TopK best (in choice.then_branch)". One with no name goes by its output."""
    titles = {}

    def visit(graph: ir.Graph, place: str) -> None:
        for node in graph:
            name = node.name or (f"-> {node.outputs[0].name}" if node.outputs else "")
            titles[node] = f"{node.op_type} {name}" + (f" (in {place})" if place else "")
            for branch, subgraph in subgraphs_of(node):
                visit(subgraph, f"{place}/{node.name or node.op_type}.{branch}".lstrip("/"))

    visit(model.graph, "")
    for function in model.functions.values():
        visit(function.graph, f"function {function.name}")
    return titles


def is_standard(node: ir.Node | None, *op_types: str) -> bool:
    return node is not None and node.domain == "" and node.op_type in op_types


def attribute_of(node: ir.Node, name: str, default: Any = None) -> Any:
    attribute = node.attributes.get(name)
    return default if attribute is None else attribute.value


def input_at(node: ir.Node, position: int) -> ir.Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def opset_of(model: ir.Model) -> int:
    return model.opset_imports.get("", model.opset_imports.get("ai.onnx", 0))


def inline_functions(model: ir.Model, wanted: Callable[[ir.Node], bool]) -> None:
    """Inline the model's functions if one holds a wanted node.

    Only a call shows a function's types, shapes and constants, to us and to ONNX Runtime.
    """
    if not any(wanted(node) for function in model.functions.values() for node in function.all_nodes()):
        return
    for function in model.functions.values():  # ONNX demands that its operators are the same in both sets.
        for domain in function.opset_imports.keys() & model.opset_imports.keys():
            function.opset_imports[domain] = model.opset_imports[domain]
    common.InlinePass()(model)
    model.functions.clear()  # Those that nothing calls.
    common.NameFixPass()(model)


def sort_nodes(model: ir.Model) -> None:
    """Converters to float16 list their casts last, which runtimes accept and onnx-ir's passes do not."""
    model.graph.sort()
    for function in model.functions.values():
        function.sort()


def remove_unused(model: ir.Model) -> None:
    common.RemoveUnusedNodesPass()(model)


def extents_of(value: ir.Value) -> Extents | None:
    """As the file declares them. None where even the rank is unknown."""
    if value.shape is None:
        return None
    return [(dim if dim > 0 else None) if isinstance(dim, int) else dim.value or None for dim in value.shape]


def type_name(dtype: ir.DataType) -> str:
    """NumPy's name for one of ONNX's element types."""
    return {"float": "float32", "double": "float64"}.get(name := dtype.name.lower(), name)


def type_named(name: str) -> ir.DataType:
    return next(dtype for dtype in ir.DataType if type_name(dtype) == name)


def describe_value(value: ir.Value) -> str:
    """Such as "images float32 [batch,3,640,640]"."""
    if not isinstance(value.type, ir.TensorType) or not value.dtype:
        return str(value.name)
    shape = extents_of(value)
    extents = "" if shape is None else " [" + ",".join(str(dim or "?") for dim in shape) + "]"
    return f"{value.name} {type_name(value.dtype)}{extents}"


def real_inputs(graph: ir.Graph) -> list[ir.Value]:
    """Leave out the weights, which older files list as inputs too."""
    return [value for value in graph.inputs if not value.is_initializer()]
