"""A release of torch may drop any private name. The operators then take a longer way to the same results."""

import subprocess
import sys

import pytest

pytest.importorskip("torch")

from perceptops._call.torch import private

# Importing torch takes seconds, so one process does, and forks for each name.
SCRIPT = """
import os, pkgutil, sys, traceback
import numpy, torch

def check(name):
    module, _, path = name.partition(":")
    holder, _, attribute = f"{module}:{path}".rpartition("." if "." in path else ":")
    holder = pkgutil.resolve_name(holder)
    kept = vars(holder).get(attribute)
    if kept is not None:
        delattr(holder, attribute)
    import perceptops, perceptops.torch
    if kept is not None:
        setattr(holder, attribute, kept)  # this torch's own code still needs it

    x = torch.tensor([[1.0, 3.0, 2.0]], requires_grad=True)
    assert perceptops.topk(x.detach(), 1).indices.tolist() == [[1]]
    joined = perceptops.flatten_concat([perceptops.topk(x, 1).values, x])
    assert torch.autograd.grad(joined.sum(), x)[0].tolist() == [[1, 2, 1]]
    found = perceptops.nms(torch.ones(3, 4), x[0])
    assert found.count == 3
    try:
        found.scores.sum().backward()
    except RuntimeError as error:
        assert "nms has no gradient" in str(error)
        return 0

for name in sys.argv[1:]:
    if os.fork() == 0:
        try:
            os._exit(check(name))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    print(name, os.wait()[1], flush=True)
"""


def test_the_loss_of_any_name_changes_no_result():
    done = subprocess.run([sys.executable, "-c", SCRIPT, *private.NAMES], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{name} 0" for name in private.NAMES], done.stderr
