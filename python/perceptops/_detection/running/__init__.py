"""Runs a detector on frames, on the CPU or a GPU."""

import perceptops._runtime  # noqa: F401 - it must come before ONNX Runtime
