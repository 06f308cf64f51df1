"""`perceptops inspect`."""

from perceptops.cli._options import ModelArgument


def inspect(model: ModelArgument) -> None:
    """List a model's plugin nodes, whether perceptops serves them, and what `optimize` would rewrite."""
    import perceptops.onnx

    print(perceptops.onnx.inspect(model))
