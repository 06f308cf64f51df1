"""Reads a detector's ONNX file, and adds nodes before and after its network."""
