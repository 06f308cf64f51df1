"""What a run was measured on."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import perceptops

from .results import Settings
from .scans import real_scans

_PACKAGES = (
    "numpy",
    "torch",
    "torchvision",
    "onnxruntime",
    "onnxruntime-gpu",
    "opencv-python",
    "opencv-python-headless",
    "pillow",
    "ultralytics",
    "mmcv",
    "spconv",
    "flashinfer-python",
    "quack-kernels",
    "msda-triton",
    "deformops",
    "transformers",
)


def _processor() -> str:
    with suppress(OSError, KeyError):
        lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
        facts = {name.strip(): value.strip() for name, _, value in lines}
        flags = facts["flags"].split()
        widest = "AVX-512" if "avx512bw" in flags else "AVX2" if "avx2" in flags else "SSE2"
        return f"{facts['model name']} ({widest})"
    return platform.machine()


def describe(settings: Settings) -> dict[str, Any]:
    if settings.device == "cuda":
        import torch

        hardware = torch.cuda.get_device_name()
    else:
        hardware = f"{_processor()}, {settings.threads} thread{'s' * (settings.threads > 1)}"
    versions = {"perceptops": perceptops.__version__, "Python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {"hardware": hardware, "scans": "real" if real_scans() else "simulated", "versions": versions}
