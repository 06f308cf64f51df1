"""Every private name of torch that the package uses.

They make calls faster, or serve torch.func. A release of torch may drop any of them, so each has a public
substitute here, or is None and sends calls through the dispatcher.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeVar

import torch
from torch.autograd import forward_ad
from torch.compiler import is_compiling

_Function = TypeVar("_Function", bound=Callable[..., Any])

NAMES: list[str] = []
"""All that were asked for, so that a test can take each away."""


def _find(name: str, substitute: Any = None) -> Any:
    NAMES.append(name)
    try:
        return resolve_name(name)
    except (AttributeError, ImportError):
        return substitute


def _assume_so(*_: Any) -> bool:
    return True


are_transforms_active = _find("torch._C:_are_functorch_transforms_active", _assume_so)
_is_function_mode_on = _find("torch._C:_is_torch_function_mode_enabled", _assume_so)
_count_dispatch_modes = _find("torch._C:_len_torch_dispatch_stack", _assume_so)
_is_profiling = _find("torch._C:_autograd._profiler_enabled", _assume_so)
_is_tracing = _find("torch._C:_is_tracing", resolve_name("torch.jit:is_tracing"))
_knows_dual_level = _find("torch.autograd.forward_ad:_current_level") is not None


def is_tracing() -> bool:
    """Whether TorchScript is tracing. The compiler of older releases cannot ask that itself."""
    return not torch.compiler.is_dynamo_compiling() and _is_tracing()


def may_have_tangents() -> bool:
    """Whether forward-mode differentiation is under way."""
    return not _knows_dual_level or forward_ad._current_level >= 0


def is_watched() -> bool:
    """Whether a compiler, tracer, mode, transform or profiler wants to see each op.

    Autocast is none of them: it only widens types that no kernel reads, and the short way declines those.
    """
    return (
        is_compiling()
        or _is_function_mode_on()
        or _count_dispatch_modes() > 0
        or are_transforms_active()
        or _is_tracing()
        or _is_profiling()
        or not _knows_dual_level
        or forward_ad._current_level >= 0
    )


# Inductor's code allocates with the first two. The others' public forms take longer than many kernels.
empty_on_cpu = _find("torch._C:_dynamo.guards._empty_strided_cpu")
empty_on_gpu = _find("torch._C:_dynamo.guards._empty_strided_cuda")
current_gpu = _find("torch._C:_cuda_getDevice", torch.cuda.current_device)
current_stream = _find(
    "torch._C:_cuda_getCurrentRawStream", lambda i: torch.cuda.current_stream(i).cuda_stream
)
set_grad_enabled = _find("torch._C:_set_grad_enabled", torch.set_grad_enabled)

is_fake = _find("torch._subclasses.fake_tensor:is_fake", lambda x: not isinstance(x, torch.nn.Parameter))
assert_in_graph = _find("torch:_assert_async")


class AutogradParts(NamedTuple):
    """What it takes to write an op's autograd kernel as torch's own are written."""

    function: Any
    """Unlike `torch.autograd.Function`, it does not hand itself to torch.func."""
    allow_function: Any
    below_autograd: Any
    set_forward_grad_enabled: Any


_parts = AutogradParts(
    _find("torch.autograd.function:_SingleLevelFunction"),
    _find("torch._functorch.utils:enable_single_level_autograd_function"),
    _find("torch._C:_AutoDispatchBelowAutograd"),
    _find("torch.autograd.forward_ad:_set_fwd_grad_enabled"),
)
AUTOGRAD = _parts if all(_parts) else None


_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_global_hooks = [_find(f"torch.nn.modules.module:_global{name}") for name in _HOOKS]


def has_hooks(module: torch.nn.Module) -> bool:
    """Whether calling it may do more than its `forward`."""
    tables = [*_global_hooks, *(getattr(module, name, None) for name in _HOOKS)]
    return any(table is None or len(table) > 0 for table in tables)


def constant_when_compiled(function: _Function) -> _Function:
    """What `torch.compiler.assume_constant_result` does, without the slow import of the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
