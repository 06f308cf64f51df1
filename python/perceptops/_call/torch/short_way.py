"""Eager calls that torch has no reason to see skip its dispatcher."""

from collections.abc import Callable
from typing import Any

import torch

from perceptops import _native
from perceptops._call.torch import private
from perceptops._call.torch.schema import DTYPES


def _make() -> Callable[..., list[Any] | None]:
    table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)  # since torch 2.10
    if type(table).__name__ != "PyCapsule" or not (private.empty_on_cpu and private.empty_on_gpu):
        return lambda *_: None
    functions = {
        "Tensor": torch.Tensor,
        "Parameter": torch.nn.Parameter,
        "is_neg": torch.Tensor.is_neg,
        "is_grad_enabled": torch.is_grad_enabled,
        "get_num_threads": torch.get_num_threads,
        "current_gpu": private.current_gpu,
        "empty_on_cpu": private.empty_on_cpu,
        "empty_on_gpu": private.empty_on_gpu,
    }
    return _native.TorchShortWay(table, DTYPES, functions).run


run_unwatched = _make()
"""It takes the arguments of `call`, looks at each tensor, and leaves `private.is_watched` to its caller."""


def try_short_way(name: str, inputs: list[Any], attributes: dict[str, Any]) -> list[Any] | None:
    """For an operator that torch's own machinery has reached: in an autograd kernel, or in a gradient."""
    return None if private.is_watched() else run_unwatched(name, inputs, attributes, None, (), ())
