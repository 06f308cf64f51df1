"""Runs models in ONNX Runtime."""

import os

# Otherwise ONNX Runtime reports each session to its makers. It reads this when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
