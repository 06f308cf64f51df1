"""Serves TensorRT's plugin nodes in ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perceptops import _native

__all__ = ["library_path", "registered"]


def library_path() -> str:
    """The path to give to `SessionOptions.register_custom_ops_library`.

    Raises FileNotFoundError, with what to install, if the package was built without ONNX Runtime's header.
    """
    path = Path(_native.__file__).with_name("libperceptops_onnxruntime.so")
    if not path.is_file():
        raise FileNotFoundError(
            f"perceptops was built without {path.name}, for want of ONNX Runtime's header. Install "
            "conda-forge's onnxruntime-cpp or Debian's libonnxruntime-dev, or set ONNXRUNTIME_ROOT to an "
            "unpacked ONNX Runtime release; then reinstall perceptops, with --no-cache-dir."
        )
    return str(path)


@contextmanager
def registered() -> Iterator[None]:
    """Within the block, every new `onnxruntime.SessionOptions()` has our library, on any thread.

    It is for tools that open a session of their own and take no options, such as `quantize_static`.
    """
    import onnxruntime

    plain = onnxruntime.SessionOptions

    class SessionOptions(plain):  # type: ignore[misc, valid-type]
        def __init__(self) -> None:
            super().__init__()
            self.register_custom_ops_library(library_path())

        def register_custom_ops_library(self, path: str) -> None:
            if not (path == library_path() and hasattr(self, "_has_ours")):  # A second time is an error.
                super().register_custom_ops_library(path)
            self._has_ours = True

    onnxruntime.SessionOptions = SessionOptions
    try:
        yield
    finally:
        onnxruntime.SessionOptions = plain
