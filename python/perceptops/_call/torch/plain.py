"""Plain eager calls, which torch has no reason to see, skip its dispatcher."""

from collections.abc import Callable
from typing import Any

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._C._autograd import _profiler_enabled
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from perceptops import _native
from perceptops._call.torch.schema import DTYPES


def _make_caller() -> _native.TorchCaller | None:
    table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    if type(table).__name__ != "PyCapsule":  # before torch 2.10
        return None
    guards: Any = torch._C._dynamo.guards  # inductor's code allocates with these
    return _native.TorchCaller(
        table,
        DTYPES,
        {
            "Tensor": torch.Tensor,
            "Parameter": torch.nn.Parameter,
            "is_neg": torch.Tensor.is_neg,
            "is_grad_enabled": torch.is_grad_enabled,
            "get_num_threads": torch.get_num_threads,
            "current_gpu": getattr(torch._C, "_cuda_getDevice", int),
            "empty_on_cpu": guards._empty_strided_cpu,
            "empty_on_gpu": guards._empty_strided_cuda,
        },
    )


_CALLER = _make_caller()
run_unwatched: Callable[..., list[Any] | None] = _CALLER.call if _CALLER else lambda *_: None


def is_watched() -> bool:
    """Whether a compiler, tracer, mode, transform or profiler wants to see each op.

    Autocast is none of them: it only widens types that no kernel reads, and no plain call has those.
    """
    return (
        is_compiling()
        or _is_torch_function_mode_enabled()
        or _len_torch_dispatch_stack() > 0
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
        or _profiler_enabled()
    )


def run_plain(
    operator: str,
    attributes: dict[str, Any],
    inputs: list[Any],
    batchless: tuple[int, ...] = (),
    squeezed: tuple[int, ...] = (),
    /,
) -> list[Any] | None:
    return None if is_watched() else run_unwatched(operator, attributes, inputs, batchless, squeezed)


def are_plain(inputs: list[Any]) -> bool:
    """A subclass may have its own idea of an op."""
    return all(x is None or type(x) in (torch.Tensor, torch.nn.Parameter) for x in inputs)
