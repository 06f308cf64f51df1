"""What the definitions of ONNX's operators and of our nodes say of a node's outputs."""

from functools import cache

import numpy as np
import onnx
import onnx_ir as ir

from perceptops._operators import NODES
from perceptops.onnx._model.graphs import subgraphs_of, type_named
from perceptops.onnx._shapes.extents import Extent, is_fixed
from perceptops.onnx._shapes.fact import Fact, Operands


@cache
def schema_of(domain: str, op_type: str, opset: int) -> onnx.defs.OpSchema | None:
    is_defined = domain == "" and onnx.defs.has(op_type, opset, "")
    return onnx.defs.get_schema(op_type, opset, "") if is_defined else None


def plugin_outputs(x: Operands) -> list[Fact]:
    """The types alone: exporters often declare wrong shapes for these nodes too."""
    given = dict(enumerate(x.inputs))
    return [
        Fact(type_named(port.types[0]) if port.like is None else (given.get(port.like) or Fact()).dtype)
        for port in NODES[x.node.op_type].outputs
    ]


def inferred_by_onnx(x: Operands) -> list[Fact] | None:
    """None if ONNX has no answer. An extent that it cannot tell is None."""
    node = x.node
    schema = schema_of(node.domain, node.op_type, x.opset)
    if schema is None or any(subgraphs_of(node)) or any(fact and not fact.dtype for fact in x.inputs):
        return None
    named: dict[str, Extent] = {}
    types, constants = {}, {}
    for position, fact in enumerate(x.inputs):
        if fact is None or fact.dtype is None:
            continue
        named |= {str(hash(extent)): extent for extent in fact.shape or () if not is_fixed(extent)}
        shape = fact.shape and [extent if is_fixed(extent) else str(hash(extent)) for extent in fact.shape]
        types[f"in{position}"] = onnx.helper.make_tensor_type_proto(fact.dtype, shape)
        if position and fact.contents is not None and all(map(is_fixed, fact.contents.flat)):
            array = np.array(fact.contents.tolist(), fact.dtype.numpy()).reshape(fact.contents.shape)
            constants[f"in{position}"] = ir.serde.serialize_tensor(ir.tensor(array))
    outputs = [f"out{position}" for position in range(len(node.outputs))]
    inputs = ["" if fact is None else f"in{position}" for position, fact in enumerate(x.inputs)]
    proto = onnx.NodeProto(op_type=node.op_type, input=inputs, output=outputs)
    proto.attribute.extend(map(ir.serde.serialize_attribute, node.attributes.values()))
    try:
        imports = [onnx.helper.make_opsetid("", x.opset)]
        inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types, constants, None, imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return None
    return [_fact_of(inferred.get(name, onnx.TypeProto()), named) for name in outputs] if inferred else None


def _fact_of(proto: onnx.TypeProto, named: dict[str, Extent]) -> Fact:
    tensor = proto.tensor_type
    if not tensor.elem_type:
        return Fact()
    shape = (
        dim.dim_value if dim.HasField("dim_value") else named.get(dim.dim_param) for dim in tensor.shape.dim
    )
    return Fact(ir.DataType(tensor.elem_type), tuple(shape) if tensor.HasField("shape") else None)
