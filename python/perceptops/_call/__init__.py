"""Runs an operator on the arrays of any library. There is a file for each library, and a folder for torch."""

from perceptops._call.call import call
from perceptops._call.gather import gather, library_of
from perceptops._call.library import Library

__all__ = ["Library", "call", "gather", "library_of"]
