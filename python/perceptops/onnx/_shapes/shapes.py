"""Output shapes of the operators for which ONNX's own inference cannot compute with named extents.

A rule gives one shape for each output, in which None is an extent that it cannot tell.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from perceptops.onnx._model.graphs import attribute_of
from perceptops.onnx._shapes.extents import (
    Extent,
    broadcast,
    divide,
    is_fixed,
    is_natural,
    normal,
    product,
    quotient,
)
from perceptops.onnx._shapes.fact import Operands, Unknown

Shapes = list[Sequence[Extent | None]]


def _as_extents(numbers: Sequence[Extent]) -> list[Extent | None]:
    return [number if is_natural(number) else None for number in numbers]


def _with(shape: Sequence[Extent], changes: dict[int, Extent | None]) -> list[Extent | None]:
    return [changes.get(axis, extent) for axis, extent in enumerate(shape)]


def _broadcast(shapes: Sequence[Sequence[Extent | None]]) -> list[Extent | None]:
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return [None if None in column else broadcast(column) for column in columns][::-1]


def _reshape(x: Operands) -> Shapes:
    target = x.numbers(1)
    copies = not attribute_of(x.node, "allowzero")
    shape = _as_extents(target)
    try:
        shape = [x.shape()[axis] if extent == 0 and copies else extent for axis, extent in enumerate(shape)]
        if shape.count(None) == 1:
            shape[shape.index(None)] = divide(product(x.shape()), product(n for n in shape if n is not None))
    except Unknown:
        shape = [extent if extent != 0 else None for extent in shape]
    return [shape]


def _flatten(x: Operands) -> Shapes:
    axis = attribute_of(x.node, "axis", 1)
    return [[product(x.shape()[:axis]), product(x.shape()[axis:])]]


def _concat(x: Operands) -> Shapes:
    shapes = x.shapes()
    columns = list(zip(*shapes, strict=True))
    shape = [next((extent for extent in column if isinstance(extent, int)), column[0]) for column in columns]
    return [_with(shape, {x.axis(): normal(sum(columns[x.axis()]))})]


def _split(x: Operands) -> Shapes:
    return [_with(x.shape(), {x.axis(): size}) for size in _as_extents(x.numbers(1, "split"))]


def _pad(x: Operands) -> Shapes:
    pads, axes = x.numbers(1, "pads"), x.axes(3, list(range(len(x.shape()))))
    added = zip(axes, pads, pads[len(axes) :], strict=False)
    return [
        _with(x.shape(), {axis: normal(x.shape()[axis] + before + after) for axis, before, after in added})
    ]


def _resize(x: Operands) -> Shapes:
    if (
        "axes" in x.node.attributes
        or attribute_of(x.node, "keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        raise Unknown
    if x.has(3):
        return [_as_extents(x.numbers(3))]
    scales = x.numbers(len(x.inputs) - 1)
    if not all(isinstance(scale, float) and scale.is_integer() for scale in scales):
        raise Unknown
    return [[normal(extent * int(scale)) for extent, scale in zip(x.shape(), scales, strict=True)]]


def _range(x: Operands) -> Shapes:
    (start,), (end,), (step,) = map(x.numbers, range(3))
    if step != 1 or any(isinstance(number, float) for number in (start, end)):
        raise Unknown
    return [_as_extents([normal(end - start)])]


def _matmul(x: Operands) -> Shapes:
    a, b = x.shapes()
    if min(len(a), len(b)) < 2:
        raise Unknown
    return [[*_broadcast([a[:-2], b[:-2]]), a[-2], b[-1]]]


def einsum_labels(x: Operands) -> list[Sequence[str | int]]:
    """Of each operand's axes, and then the result's. An ellipsis stands for -n to -1."""
    operands, arrow, result = attribute_of(x.node, "equation", "").replace(" ", "").partition("->")

    def labels_of(text: str, rank: int) -> list[str | int]:
        before, dots, after = text.partition("...")
        labels: list[str | int] = [*before, *range(len(before + after) - rank if dots else 0, 0), *after]
        if not len(labels) == len(set(labels)) == rank:  # A label that repeats takes a diagonal.
            raise Unknown
        return labels

    if not arrow or len(operands.split(",")) != len(x.inputs):
        raise Unknown
    labels = list(map(labels_of, operands.split(","), map(len, x.shapes())))
    elided = {label for one in labels for label in one if isinstance(label, int)}
    return [*labels, labels_of(result, len(result.replace("...", "")) + len(elided))]


def _einsum(x: Operands) -> Shapes:
    *operands, result = einsum_labels(x)
    extents = [dict(zip(*pair, strict=True)) for pair in zip(operands, x.shapes(), strict=True)]
    return [_broadcast([[one.get(label, 1) for label in result] for one in extents])]


def window_margins(x: Operands) -> list[int]:
    """Of a convolution or a pool: along each axis, the padding less the window's length."""
    if attribute_of(x.node, "auto_pad", "NOTSET") != "NOTSET":
        raise Unknown
    kernel = attribute_of(x.node, "kernel_shape") or x.shape(1)[2:]
    if not all(map(is_fixed, kernel)):
        raise Unknown
    rank = len(kernel)
    pads, dilations = (
        attribute_of(x.node, "pads", [0] * 2 * rank),
        attribute_of(x.node, "dilations", [1] * rank),
    )
    return [sum(pads[axis::rank]) - dilations[axis] * (kernel[axis] - 1) - 1 for axis in range(rank)]


def _windows(x: Operands) -> Shapes:
    if attribute_of(x.node, "ceil_mode"):
        raise Unknown
    batch, channels, *extents = x.shape()
    strides = attribute_of(x.node, "strides", [1] * len(extents))
    shape = [batch, x.shape(1)[0] if x.has(1) else channels]
    for extent, margin, stride in zip(extents, window_margins(x), strides, strict=True):
        room = normal(extent + margin)
        steps = quotient(room, stride) if is_natural(room) else None
        shape.append(None if steps is None else normal(steps + 1))
    return [shape] * len(x.node.outputs)


WINDOWS = ("AveragePool", "Conv", "MaxPool")
ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Pow", "Mod", "Min", "Max", "Sum", "Where", "And", "Or", "Equal")

SHAPE_RULES: dict[str, Callable[[Operands], Shapes]] = {
    **dict.fromkeys(ELEMENTWISE, lambda x: [_broadcast(x.shapes())]),
    **dict.fromkeys(WINDOWS, _windows),
    "Concat": _concat,
    "ConstantOfShape": lambda x: [_as_extents(x.numbers(0))],
    "Einsum": _einsum,
    "Expand": lambda x: [_broadcast([x.shape(), _as_extents(x.numbers(1))])],
    "Flatten": _flatten,
    "GridSample": lambda x: [[*x.shape()[:2], *x.shape(1)[1:-1]]],
    "MatMul": _matmul,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": lambda x: [_with(x.shape(), {axis: cut.length for axis, cut in x.cuts().items()})],
    "Split": _split,
    "Tile": lambda x: [[normal(a * b) for a, b in zip(x.shape(), x.numbers(1), strict=True)]],
    "TopK": lambda x: [_with(x.shape(), {x.axis(-1): _as_extents(x.numbers(1))[0]})] * 2,
}
