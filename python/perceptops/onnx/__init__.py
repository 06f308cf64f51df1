"""Speeds up, converts and describes ONNX models. It needs the extra `onnx`."""

from perceptops.onnx._convert import convert
from perceptops.onnx._inspect import inspect
from perceptops.onnx._optimize import optimize
from perceptops.onnx._report import Report

__all__ = ["Report", "convert", "inspect", "optimize"]
