"""Makes any detector take the same input: bytes [B,C,H,W], as `letterbox` writes them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from perceptops._detection.head import Size
from perceptops._detection.models.signatures import BOX_UNIT, EXTENT, MASK, PictureInput, type_of
from perceptops._detection.preparation import Fit, Placement, Preparation
from perceptops._io.errors import Unsettled
from perceptops.onnx._model.builder import Builder, FreshNames
from perceptops.onnx._model.graphs import extents_of, real_inputs, type_named

PIXELS = "perceptops/pixels"
_INSIDE = "perceptops/inside"  # 1 on the picture, and 0 on the padding.
_BATCH, _HEIGHT, _WIDTH = (f"perceptops/{name}" for name in ("batch", "height", "width"))


class Port(NamedTuple):
    shape: tuple[int, ...]  # Without the batch axis.
    dtype: str


def _per_channel(name: str, values: tuple[float, ...], channels: int) -> NDArray[np.float32]:
    if len(values) not in (1, channels):
        raise Unsettled(
            f"the model takes {channels} channel{'s' * (channels > 1)}", f"pass one `{name}` for each"
        )
    return np.array(values, np.float32).reshape(1, -1, 1, 1)


def _normalized(builder: Builder, pixels: ir.Value, how: Preparation, channels: int) -> ir.Value:
    value = builder.cast(pixels, ir.DataType.FLOAT)
    if (mean := _per_channel("mean", how.mean, channels)).any():
        value = builder.add("Sub", [value, builder.constant(mean)])
    if ((std := _per_channel("std", how.std, channels)) != 1).any():
        value = builder.add("Div", [value, builder.constant(std)])
    return value


class Inlet:
    """Puts nodes that normalise and arrange the bytes before the model, and fills its other inputs."""

    def __init__(self, model: ir.Model, picture: PictureInput, how: Preparation) -> None:
        graph, dtype = model.graph, picture.value.dtype or ir.DataType.FLOAT
        if dtype is ir.DataType.INT8:
            raise ValueError("a model that takes pictures as int8 is not served")
        builder = Builder(model, FreshNames(model), "inlet", graph[0])
        batch, sides = picture.batch or _BATCH, picture.size[::-1] if picture.size else (_HEIGHT, _WIDTH)
        others = [value for value in real_inputs(graph) if value is not picture.value]
        self._declared = {str(value.name): (extents_of(value) or [])[1:] for value in others}
        self._types = {str(value.name): type_of(value) for value in others}
        for value in others:
            value.shape = ir.Shape([batch, *(self._declared[str(value.name)] if value.name == MASK else [2])])
            if value.name == MASK and not all(
                isinstance(side, int) for side in self._declared[MASK] or [None]
            ):
                value.shape = ir.Shape([batch, *sides])
        self._graph, self._batch = graph, batch
        self._added: dict[str, tuple[Port, Callable[[Placement], Any]]] = {}
        self._channels, self.has_mask = picture.channels, MASK in self._types

        def new_input(name: str, channels: int) -> ir.Value:
            graph.inputs.append(ir.val(name, ir.DataType.UINT8, ir.Shape([batch, channels, *sides])))
            return graph.inputs[-1]

        value = new_input(PIXELS, picture.channels)
        if dtype.is_floating_point():  # A model that takes integers scales them for itself.
            value = _normalized(builder, value, how, picture.channels)
            if how.fill is None and any(how.mean) and how.fit is not Fit.STRETCH:
                self._types[_INSIDE] = "uint8"
                value = builder.add("Mul", [value, builder.cast(new_input(_INSIDE, 1), ir.DataType.FLOAT)])
        if dtype not in (ir.DataType.FLOAT, ir.DataType.UINT8):
            value = builder.cast(value, dtype)
        if picture.channels_last:
            value = builder.transpose(value, 0, 2, 3, 1)
        if not picture.has_batch:
            value = builder.add("Gather", [value, builder.constant(np.array(0, np.int64))], axis=0)
        picture.value.replace_all_uses_with(value)
        graph.inputs.remove(picture.value)

    def add(self, name: str, port: Port, values_for: Callable[[Placement], Any]) -> ir.Value:
        """A further input, whose values follow from where a picture lies."""
        self._added[name] = port, values_for
        self._graph.inputs.append(ir.val(name, type_named(port.dtype), ir.Shape([self._batch, *port.shape])))
        return self._graph.inputs[-1]

    def ports(self, size: Size) -> dict[str, Port]:
        sides = size[::-1]
        shapes = {MASK: sides, _INSIDE: (1, *sides)}
        match self._declared.get(MASK):
            case [int(rows), int(columns)]:  # Some exports fix the mask's size, whatever the picture's.
                shapes[MASK] = rows, columns
        others = {name: Port(shapes.get(name, (2,)), dtype) for name, dtype in self._types.items()}
        others |= {name: port for name, (port, _) in self._added.items()}
        return {PIXELS: Port((self._channels, *sides), "uint8"), **others}

    def fill_others(self, inputs: dict[str, NDArray[Any]], row: int, placement: Placement) -> None:
        """With these values, every model gives its boxes in the pixels of its input, or as fractions."""
        left, top, width, height = placement.window
        for name, (_, values_for) in self._added.items():
            inputs[name][row] = values_for(placement)
        for name in self._types:
            if name in (MASK, _INSIDE):
                mask = inputs[name][row]
                y, x = (
                    (np.arange(cells) + 0.5) * side / cells
                    for cells, side in zip(mask.shape[-2:], placement.input_size[::-1], strict=True)
                )
                mask[...] = ((top <= y) & (y < top + height))[:, None] & (left <= x) & (x < left + width)
            else:
                inputs[name][row] = {BOX_UNIT: placement.input_size, EXTENT: (height, width)}.get(name, 1)


def extents_for(rows: int, size: Size) -> dict[str, int]:
    """The values of the extents that the inlet leaves open."""
    return {_BATCH: rows, _WIDTH: size[0], _HEIGHT: size[1]}
