"""Speeds up ONNX models. It needs the extra `onnx`."""

from perceptops.onnx._optimize import optimize
from perceptops.onnx._report import Report

__all__ = ["Report", "optimize"]
