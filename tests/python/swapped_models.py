"""Compares a model with its copy after `accelerate`."""

import copy
import inspect
import pickle
import textwrap
import warnings

import perceptops.torch
from torch_support import Recorder, torch


def accelerated(original, layers):
    swapped = copy.deepcopy(original)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "accelerate")
        assert perceptops.torch.accelerate(swapped) == layers
        assert perceptops.torch.accelerate(swapped) == 0
    assert [x.training for x in swapped.modules()] == [x.training for x in original.modules()]
    assert list(swapped.state_dict()) == list(original.state_dict())
    torch.testing.assert_close(swapped.state_dict(), original.state_dict(), rtol=0, atol=0)
    return swapped


def _outputs_and_gradients(model, run):
    """With the names of our ops that the forward pass called."""
    torch.manual_seed(0)
    with Recorder() as recorder:
        outputs = run(model)
    sum((output * torch.randn_like(output.contiguous())).sum() for output in outputs).backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    return outputs, gradients, [op.name() for op, _ in recorder.calls]


def assert_served(original, layers, run, op="fused_deformable_attention"):
    """`run(model)` gives a list of tensors."""
    swapped = pickle.loads(pickle.dumps(copy.deepcopy(accelerated(original, layers))))
    with torch.backends.cudnn.flags(enabled=False):  # its convolutions round to 10 bits
        expected, expected_gradients, calls = _outputs_and_gradients(original, run)
        assert calls == []
        outputs, gradients, calls = _outputs_and_gradients(swapped, run)
    assert calls == [f"perceptops::{op}"] * layers
    torch.testing.assert_close(outputs, expected, rtol=1e-4, atol=1e-4)
    assert gradients.keys() == expected_gradients.keys()
    assert sum(grad.any() for name, grad in gradients.items() if "attention_weights.weight" in name) == layers
    largest = max(gradient.norm() for gradient in expected_gradients.values())
    for name, wanted in expected_gradients.items():
        assert (gradients[name] - wanted).norm() <= 1e-3 * wanted.norm() + 1e-6 * largest, name


def edited(function, old, new):
    """A copy with one change in its source, as a fork or a patch makes it."""
    source, names = textwrap.dedent(inspect.getsource(function)), {}
    assert old in source
    exec(source.replace(old, new), function.__globals__, names)
    return names[function.__name__]


def fork(module, method, old, new):
    """Makes it an instance of a subclass of the same name, with one change."""
    real = type(module)
    module.__class__ = type(real.__name__, (real,), {method: edited(getattr(real, method), old, new)})
    return module


def as_release_0_2_pickled(layer, family):
    """Opens the names that such a pickle holds, and gives the result the layer's state."""
    blank, ours = "cperceptops.torch._fused_layer\nblank_layer\n", f"cperceptops.torch._families\n{family}\n"
    opened = pickle.loads(f"{blank}({ours}c{type(layer).__module__}\n{type(layer).__name__}\ntR.".encode())
    opened.__setstate__(vars(layer))
    return opened
