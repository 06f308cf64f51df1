"""What torch must know of an operator beyond its row of the table. rules/ has one for each that needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

Gradients = list[Tensor | None]

# Writes one node for these attributes and inputs, and gives its outputs.
WriteNode = Callable[[dict[str, Any], list[Any]], list[Any]]


@dataclass(frozen=True)
class Rule:
    gradient: Callable[..., Gradients | None] | None = None
    """From autograd's context and each output's gradient to each input's, or to None for a refusal.

    Without it the op always refuses. The context has `attributes`, the inputs' `shapes` and `dtypes`,
    `needed` and `saved_tensors`.
    """

    saved: Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]] = lambda _inputs, _outputs: ()
    """What the gradient needs of the inputs and the outputs."""

    nodes: tuple[str, ...] = ()
    """The nodes to export to, if not all of the operator's. The first that can carry a call is taken."""

    export: Callable[[WriteNode, dict[str, Any], list[Any]], list[Any]] | None = None
    """For a call that takes more than one node, in torch's ops."""

    export_torchscript: Callable[[Any, WriteNode, dict[str, Any], list[Any]], list[Any]] | None = None
    """The same for the older exporter, whose graph comes first."""
