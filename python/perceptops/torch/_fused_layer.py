"""Gives another library's attention layer a forward pass of ours, by making it an instance of a subclass.

So it keeps its weights, hooks and `isinstance`, and nothing changes for other layers of its class.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, cast

import torch
from torch import nn


class FusedLayer:
    """The base of each family. It comes before the layer's own class."""

    # A family's forward pass. It takes the arguments by name, since their order differs within a family.
    _fused_forward: Callable[..., Any]
    _argument_names: ClassVar[tuple[str, ...]]

    def forward(self, *arguments: Any, **named: Any) -> Any:
        given = dict(zip(self._argument_names, arguments, strict=False), **named)
        if given[self._argument_names[0]].dtype == torch.float64 or self._needs_own_forward():
            return cast(Any, super()).forward(*arguments, **named)
        return self._fused_forward(**given)

    def _needs_own_forward(self) -> bool:
        return False

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """The subclass has no name that pickle could look up."""
        return blank_layer, type(self).__bases__, cast(Any, self).__getstate__()


def argument_names(method: Callable[..., Any]) -> tuple[str, ...]:
    specs = list(inspect.signature(method).parameters.values())[1:]
    return tuple(spec.name for spec in specs if spec.kind not in (spec.VAR_POSITIONAL, spec.VAR_KEYWORD))


@functools.cache
def fused_class(family: type, original: Any) -> type[nn.Module]:
    """It keeps the original's name, by which models choose the layers to shard or to record."""
    return type(original.__name__, (family, original), {"_argument_names": argument_names(original.forward)})


def blank_layer(family: type, original: type) -> nn.Module:
    """Pickled models name this function."""
    return object.__new__(fused_class(family, original))
