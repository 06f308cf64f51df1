"""The values in small tensors, for the operators with which exporters compute shapes.

A rule gets the facts of the first output, and gives its elements, of which None is one that it cannot tell.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from perceptops.onnx._model.graphs import attribute_of
from perceptops.onnx._shapes.extents import divide, is_fixed, is_known, is_natural, normal, product, quotient
from perceptops.onnx._shapes.fact import Fact, Operands, Unknown

Rule = Callable[[Operands, Fact], Any]
RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_HOLD_EXTENTS = (ir.DataType.INT32, ir.DataType.INT64)


def _each(function: Callable[..., Any]) -> Rule:
    def rule(x: Operands, _: Fact) -> Any:
        return np.frompyfunc(function, len(x.inputs), 1)(*map(x.contents, range(len(x.inputs))))

    return rule


def _arithmetic(of_integers: Callable[..., Any], of_floats: Callable[..., Any] | None = None) -> Rule:
    """Floats are rounded as the model runs, so only fixed ones are followed."""

    def rule(x: Operands, output: Fact) -> Any:
        if output.dtype and output.dtype.is_integer():
            return _each(of_integers)(x, output)
        return _of_fixed(of_floats or of_integers)(x, output)

    return rule


def _of_fixed(function: Callable[..., Any]) -> Rule:
    return _each(lambda *numbers: function(*numbers) if all(map(is_fixed, numbers)) else None)


def _less(a: Any, b: Any) -> bool | None:
    if is_fixed(a) and is_fixed(b):
        return bool(a < b)
    return True if is_natural(normal(b - a - 1)) else False if is_natural(normal(a - b)) else None


def _equal(a: Any, b: Any) -> bool | None:
    return True if a == b else False if _less(a, b) or _less(b, a) else None


def _smaller(a: Any, b: Any) -> Any:
    return None if a is None else a if _less(b, a) is False else b if _less(a, b) is False else None


def _larger(a: Any, b: Any) -> Any:
    smaller = _smaller(a, b)
    return None if smaller is None else b if smaller is a else a


def _mod(a: Any, b: Any) -> Any:
    if not (is_natural(a) and is_natural(b)):
        return None
    return 0 if divide(a, b) is not None else a - b * quotient(a, b)


def _cast(x: Operands, output: Fact) -> Any:
    keeps_extents = output.dtype in _HOLD_EXTENTS or (output.dtype and output.dtype.is_floating_point())
    halves = x.inputs[0] and x.inputs[0].dtype in (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
    if not all(map(is_fixed, x.contents().flat)) and (halves or not keeps_extents):
        raise Unknown
    return x.contents()


def _gather(x: Operands, _: Fact) -> Any:
    return np.take(x.contents(), x.contents(1).astype(np.int64), x.axis())


def _slice(x: Operands, _: Fact) -> Any:
    contents = x.contents()
    for axis, cut in x.cuts().items():
        if not (isinstance(cut.start, int) and isinstance(cut.length, int)):
            raise Unknown
        contents = np.take(contents, cut.start + cut.step * np.arange(cut.length), axis)
    return contents


def _reduction(function: Callable[[Any, Any], Any]) -> Rule:
    def rule(x: Operands, output: Fact) -> Any:
        if output.dtype not in _HOLD_EXTENTS or attribute_of(x.node, "noop_with_empty_axes"):
            raise Unknown
        contents = x.contents()
        for axis in x.axes(1, []) or range(contents.ndim):
            contents = np.frompyfunc(function, 2, 1).reduce(contents, axis, keepdims=True)
        return contents

    return rule


def _filled(x: Operands, output: Fact) -> Any:
    value = attribute_of(x.node, "value")
    return np.full(output.shape or (), 0.0 if value is None else value.numpy().item(), object)


def _extents(x: Operands, _: Fact) -> NDArray[Any]:
    return np.array(x.shape()[attribute_of(x.node, "start") : attribute_of(x.node, "end")], object)


def _range(x: Operands, output: Fact) -> Any:
    if output.dtype not in _HOLD_EXTENTS or output.shape is None:
        raise Unknown
    return np.array([x.numbers(0)[0] + step * x.numbers(2)[0] for step in range(output.shape[0])], object)


def stored(number: Any, dtype: ir.DataType) -> Any:
    """A rule's number as a tensor of this type holds it, or None if it is not known."""
    if number is not None:
        number = normal(number.item() if isinstance(number, np.generic) else number)
    if not is_fixed(number):
        return number if is_known(number) else None
    if isinstance(number, int) and abs(number) >= 2**63:
        number = (number + 2**63) % 2**64 - 2**63
    with np.errstate(all="ignore"):
        return np.array(number).astype(dtype.numpy()).item()


def split_parts(x: Operands, outputs: list[Fact]) -> list[Fact]:
    """Split alone has several outputs with contents. Simplifiers take a shape apart with it."""
    contents = x.contents()
    ends = np.cumsum([(fact.shape or ())[x.axis()] for fact in outputs])
    parts = np.split(contents, ends[:-1], x.axis())
    return [Fact(fact.dtype, fact.shape, part) for fact, part in zip(outputs, parts, strict=True)]


CONTENTS_RULES: dict[str, Rule] = {
    **dict.fromkeys(RESHAPES, lambda x, _: x.contents()),
    "Abs": _each(abs),
    "Add": _arithmetic(operator.add),
    "And": _of_fixed(operator.and_),
    "Cast": _cast,
    "CastLike": _cast,
    "Ceil": _of_fixed(math.ceil),
    "Concat": lambda x, _: np.concatenate([x.contents(i) for i in range(len(x.inputs))], x.axis()),
    "ConstantOfShape": _filled,
    "Div": _arithmetic(quotient, operator.truediv),
    "Equal": _each(_equal),
    "Expand": lambda x, output: np.broadcast_to(x.contents(), output.shape or ()),
    "Floor": _of_fixed(math.floor),
    "Gather": _gather,
    "Greater": _each(lambda a, b: _less(b, a)),
    "Less": _each(_less),
    "Max": _each(lambda *numbers: reduce(_larger, numbers)),
    "Min": _each(lambda *numbers: reduce(_smaller, numbers)),
    "Mod": _arithmetic(_mod, lambda *_: None),
    "Mul": _arithmetic(operator.mul),
    "Neg": _arithmetic(operator.neg),
    "Not": _of_fixed(operator.not_),
    "Range": _range,
    "Reciprocal": _of_fixed(lambda number: 1 / number),
    "ReduceMin": _reduction(_smaller),
    "ReduceProd": _reduction(operator.mul),
    "ReduceSum": _reduction(operator.add),
    "Shape": _extents,
    "Size": lambda x, _: product(x.shape()),
    "Slice": _slice,
    "Sub": _arithmetic(operator.sub),
    "Tile": lambda x, _: np.tile(x.contents(), x.numbers(1)),
    "Transpose": lambda x, _: x.contents().transpose(attribute_of(x.node, "perm")),
    "Where": _each(lambda condition, a, b: (a if condition else b) if is_fixed(condition) else None),
}
