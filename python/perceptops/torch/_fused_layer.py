"""The two ways into an attention layer: its own forward pass around our sampling, or all of it as ours."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, cast

from perceptops._call.torch.private import constant_when_compiled
from perceptops.torch._attention.sampler import prove_own_forward
from perceptops.torch._proof import proved
from perceptops.torch._proof.known import KnownCode
from perceptops.torch._swapping import Swapped, blank, is_for_a_kernel

blank_layer = blank  # pickled models name it here


class OwnForward(Swapped):
    """Runs the module's own forward pass, in which only the sampling is ours."""

    _forward: ClassVar[Any] = None

    def forward(self, *arguments: Any, **named: Any) -> Any:
        if has_our_sampling(type(self)):
            return type(self)._forward(self, *arguments, **named)
        return cast(Any, super()).forward(*arguments, **named)


@constant_when_compiled
def has_our_sampling(kind: type[OwnForward]) -> bool:
    if (forward := proved(prove_own_forward, kind._original).replacement) is not kind._forward:
        kind._forward = forward
    return forward is not None


class FusedLayer(Swapped):
    """Runs a family's forward pass for as long as the layer's own is known to compute the same."""

    _known: ClassVar[KnownCode]
    # It takes the arguments by name, since their order differs within a family.
    _fused_forward: Callable[..., Any]
    _argument_names: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        if "_original" in vars(cls):
            specs = list(inspect.signature(cls._original.forward).parameters.values())[1:]
            cls._argument_names = tuple(x.name for x in specs if x.kind == x.POSITIONAL_OR_KEYWORD)

    def forward(self, *arguments: Any, **named: Any) -> Any:
        if _is_known(type(self)):
            given = dict(zip(self._argument_names, arguments, strict=False), **named)
            if is_for_a_kernel(given[self._argument_names[0]]) and not self._needs_own_forward(given):
                return self._fused_forward(**given)
        return cast(Any, super()).forward(*arguments, **named)

    def _needs_own_forward(self, given: dict[str, Any]) -> bool:
        return False

    @classmethod
    def _fits(cls, layer: Any) -> bool:
        """Whether the parts that the layer holds for itself are known too."""
        return True


@constant_when_compiled
def _is_known(kind: type[FusedLayer]) -> bool:
    return not proved(kind._known, kind._original).doubt
