"""Gives another library's module methods of ours, by making it an instance of a subclass.

So it keeps its weights, hooks and `isinstance`, and nothing changes for other modules of its class.
"""

import functools
import warnings
from collections import defaultdict
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from perceptops.torch._proof import Prover, proved


class Swapped:
    """The base of our methods. They come before the module's own class, which is `_original`."""

    _original: ClassVar[Any]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """The subclass has no name that pickle could look up."""
        return blank, type(self).__bases__, cast(Any, self).__getstate__()


@functools.cache
def swapped_class(methods: type, original: type) -> Any:
    """It keeps the original's name, by which models choose the layers to shard or to record."""
    return type(original.__name__, (methods, original), {"_original": original})


def blank(methods: type, original: type) -> Any:
    """Pickled models name this function."""
    return object.__new__(swapped_class(methods, original))


def swap(module: Any, methods: type) -> None:
    original: type = type(module)
    module.__class__ = swapped_class(methods, original)


def doubt_about(module: Any, prover: Prover) -> str | None:
    """Why the module must run its own code now, if it must."""
    proof = proved(prover, module._original if isinstance(module, Swapped) else type(module))
    if own := proof.reach.methods & vars(module).keys():
        return f"its `{min(own)}` is set on the instance"
    return proof.doubt


def is_for_a_kernel(tensor: Tensor) -> bool:
    return tensor.dtype != torch.float64 and tensor.device.type in ("cpu", "cuda")


class Report:
    """What one call of `accelerate` swapped, and what it declined."""

    def __init__(self, model: nn.Module) -> None:
        self.swapped = 0
        self._paths = {module: path for path, module in model.named_modules()}
        self._declined: dict[tuple[str, str], list[str]] = defaultdict(list)

    def decline(self, module: nn.Module, work: str, doubt: str) -> None:
        self._declined[f"{work} in {type(module).__name__}", doubt].append(self._paths[module])

    def warn(self) -> None:
        for (work, doubt), paths in self._declined.items():
            where = f"{len(paths)} left unchanged, the first at {paths[0] or 'the root'!r}"
            warnings.warn(f"accelerate: cannot serve {work}: {where}, since {doubt}.", stacklevel=3)
