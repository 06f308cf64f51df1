"""Each operator's reference by its function's name, so that this module can stand for `perceptops`."""

from importlib import import_module
from importlib.util import find_spec


def __getattr__(name):
    # pickle asks every module for the names that it looks for.
    if name.startswith("_") or not name.isidentifier() or not find_spec(f"operators.{name}"):
        raise AttributeError(name)
    return import_module(f"operators.{name}").reference
