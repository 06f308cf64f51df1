"""The array libraries whose tensors the operators take. torch has a package of its own."""

from perceptops._call.library import Library, shapes_of

__all__ = ["Library", "shapes_of"]
