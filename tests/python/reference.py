"""Each operator's reference by its function's name, so that this module can stand for `perceptops`."""

from importlib import import_module


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"operators.{name}").reference
