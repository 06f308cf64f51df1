"""Notices discrete attention, which exporters spell as a gather at rounded locations, so as to report it."""

import onnx_ir as ir

from perceptops.onnx._model.graphs import attribute_of, input_at, is_standard

_MOST_STEPS = 64
_INDEX_TYPES = (ir.DataType.INT32, ir.DataType.INT64)


def takes_nearest_pixels(node: ir.Node) -> bool:
    """Whether it gathers at indices that were cast from a scaled and shifted tensor a few nodes earlier."""
    indices = input_at(node, 1)
    if indices is None or not is_standard(node, "Gather", "GatherElements", "GatherND"):
        return False
    earlier = [indices.producer()]
    for steps, source in enumerate(earlier):
        if steps > _MOST_STEPS:
            break
        if source is None or is_standard(source, "Constant", "Shape"):
            continue
        sources = [value.producer() for value in source.inputs if value is not None]
        to_index = is_standard(source, "Cast") and attribute_of(source, "to") in _INDEX_TYPES
        if to_index and any(is_standard(one, "Add", "Floor", "Round") for one in sources):
            return True
        earlier += [one for one in sources if one not in earlier]
    return False
