"""Runs models in ONNX Runtime."""
