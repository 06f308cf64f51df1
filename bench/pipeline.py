"""Times `Detector` by the clock on full-HD frames in host memory, against its bare network."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Mapping
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import perceptops
from perceptops._io.atomic import atomic_path

from .detectors import frame, seeded_yolo

Call = Callable[[], Any]

_FRAME = (1920, 1080)
_INPUT = (384, 640)
_BATCH = 16
_STREAMED = 20 * _BATCH
_DETECTIONS = 30
_TURNS = 7
_TURN_SECONDS = 0.15
_PAUSE_SECONDS = 0.15  # The threads of the last session spin for a while after its run.
_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(int64)": "int64"}


def _frames(picture: Path | None) -> list[NDArray[np.uint8]]:
    """Each lies in memory of its own, so that no cache holds them."""
    shown = Image.open(picture).convert("RGB").resize(_FRAME) if picture else frame(*_FRAME[::-1])
    return [np.array(shown) for _ in range(_BATCH)]


def export_yolo(name: str, frames: list[NDArray[np.uint8]], folder: Path) -> Path:
    """Seeded weights under which a few anchors in a hundred pass the threshold. Its sizes are dynamic."""
    if (path := folder / f"{name}.onnx").exists():
        return path
    bgr = (
        perceptops.letterbox(frames[0], _INPUT, swap_channels=True, dtype="uint8")
        .pixels[0]
        .transpose(1, 2, 0)
    )
    model = seeded_yolo(name, [bgr], _INPUT, 0.03)
    with atomic_path(path) as scratch:
        model.model.pt_path = str(scratch.with_suffix(".pt"))
        model.export(format="onnx", dynamic=True, simplify=False, device="cpu")
    return path


def bare_network(model: Path, device: str, shape: tuple[int, ...]) -> Call:
    """The file as it is, with bound buffers, and on a GPU as ONNX Runtime's own CUDA graph."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    ports = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).get_inputs()
    shapes = {port.name: shape if len(port.shape) == 4 else (shape[0], 2) for port in ports}
    for port in ports:
        for name, extent in zip(port.shape, shapes[port.name], strict=True):
            if isinstance(name, str):
                options.add_free_dimension_override_by_name(name, extent)
    provider = ("CUDAExecutionProvider", {"enable_cuda_graph": "1"})
    session = onnxruntime.InferenceSession(
        model, options, [provider if device == "cuda" else "CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for port in ports:
        values = np.random.default_rng(0).random(shapes[port.name]).astype(_TYPES[port.type])
        binding.bind_ortvalue_input(port.name, onnxruntime.OrtValue.ortvalue_from_numpy(values, device))
    for port in session.get_outputs():
        binding.bind_output(port.name, device)
    return lambda: session.run_with_iobinding(binding)


def milliseconds(calls: Mapping[str, Call]) -> dict[str, float]:
    """The median of each. They take turns, so that all meet the same load."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(_TURNS):
        for name, call in calls.items():
            time.sleep(_PAUSE_SECONDS)
            for _ in range(1 if turn else 3):
                call()
            end = time.perf_counter() + _TURN_SECONDS
            while (start := time.perf_counter()) < end:
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) * 1e3 for name, each in times.items()}


def measure(
    model: Path, frames: list[NDArray[np.uint8]], device: str, preset: str | None, is_yolo: bool
) -> None:
    detector = perceptops.Detector(model, device=device, preset=preset, max_output_boxes=_DETECTIONS)
    width, height = detector._pipeline.recipe.how.place(_FRAME).input_size
    endless = cycle(frames)
    one = milliseconds(
        {
            "network": bare_network(model, device, (1, 3, height, width)),
            "ours": lambda: detector(next(endless)),
        }
    )
    print(
        f"{model.stem}, {width}x{height}, {len(detector(frames[0]))} detections, one frame: "
        f"network {one['network']:.2f} ms, Detector {one['ours']:.2f} ms "
        f"({one['ours'] - one['network']:+.2f} ms, {one['ours'] / one['network']:.2f}x)"
    )
    if device == "cpu" or not is_yolo:
        return
    from ultralytics import YOLO

    theirs: Any = YOLO(str(model))
    bgr = [np.ascontiguousarray(each[..., ::-1]) for each in frames]
    times = milliseconds(
        {
            "network": bare_network(model, device, (_BATCH, 3, height, width)),
            "stream": lambda: sum(map(len, detector.stream(islice(endless, _STREAMED)))),
            "Ultralytics": lambda: theirs.predict(bgr, device=0, max_det=_DETECTIONS, verbose=False),
        }
    )
    if theirs.predictor.model.backend.session.get_providers()[0] != "CUDAExecutionProvider":
        raise RuntimeError("Ultralytics did not run on the GPU")
    rates = {name: (_STREAMED if name == "stream" else _BATCH) / each * 1e3 for name, each in times.items()}
    print(
        f"{model.stem}, frames a second in batches of {_BATCH}: "
        + ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items())
        + f" ({rates['stream'] / rates['network']:.0%} of the network, "
        + f"{rates['stream'] / rates['Ultralytics']:.1f}x Ultralytics)"
    )


def main() -> None:
    os.environ.update(
        ORT_DISABLE_TELEMETRY="1", YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false"
    )
    parser = argparse.ArgumentParser("python -m bench.pipeline", description=__doc__)
    parser.add_argument("models", nargs="+", help="ONNX files, or Ultralytics' names such as yolo11n-seg")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--preset", help="as for perceptops detect")
    parser.add_argument("--picture", type=Path, help="what the frames show; default: noisy patches")
    parser.add_argument("--output", type=Path, default=Path("perceptops-results"), help="keeps the exports")
    options = parser.parse_args()
    frames = _frames(options.picture)
    for name in options.models:
        is_yolo = not name.endswith(".onnx")
        model = export_yolo(name, frames, options.output) if is_yolo else Path(name)
        measure(model, frames, options.device, options.preset, is_yolo)


if __name__ == "__main__":
    main()
