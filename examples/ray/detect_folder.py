"""Finds objects in a folder of pictures with Ray Data, on this machine or on a cluster.

    python detect_folder.py MODEL.onnx PICTURES RESULTS [--preset NAME] [--actors N] [--gpu] [--address auto]

Each actor opens the model once. The results are Parquet files with a row for each detection, which
`ray.data.read_parquet` reads back.
"""

import argparse
import io
import os
import site
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

import perceptops

SUFFIXES = ["jpg", "jpeg", "png", "webp"]


class Detect:
    def __init__(self, model: Path, preset: str | None, device: str) -> None:
        self.detector = perceptops.Detector(model, preset=preset, device=device)

    def __call__(self, file: dict[str, Any]) -> list[dict[str, Any]]:
        found = self.detector(ImageOps.exif_transpose(Image.open(io.BytesIO(file["bytes"]))))
        rows = zip(found.boxes.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True)
        return [
            {"path": file["path"], "box": box, "score": score, "class": index} for box, score, index in rows
        ]


def detect_folder(arguments: argparse.Namespace) -> None:
    import ray

    ray.init(address=arguments.address, include_dashboard=False)
    try:
        files = ray.data.read_binary_files(arguments.pictures, include_paths=True, file_extensions=SUFFIXES)
        detections = files.flat_map(
            Detect,
            fn_constructor_args=(
                arguments.model.resolve(),
                arguments.preset,
                "cuda" if arguments.gpu else "cpu",
            ),
            compute=ray.data.ActorPoolStrategy(size=arguments.actors),
            num_gpus=int(arguments.gpu),
        )
        detections.write_parquet(arguments.results, mode="error")
    finally:
        ray.shutdown()


def keep_ray_on_this_machine(home: Path) -> None:
    """Call it before importing Ray: one node, on loopback, that contacts no other address."""
    # Even with usage reporting off, Ray asks the cloud metadata services unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),
        HOME=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this chooses loopback.
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Find objects in a folder of pictures with Ray Data.")
    parser.add_argument("model", type=Path, help="an ONNX detector, which every node can read")
    parser.add_argument(
        "pictures", help=f"a folder of {', '.join(SUFFIXES)} files, which every node can read"
    )
    parser.add_argument("results", help="a new folder for the Parquet files")
    parser.add_argument("--preset", help="how to prepare a picture, if the model does not say")
    parser.add_argument("--actors", type=int, default=1, help="how many copies of the model to run")
    parser.add_argument("--gpu", action="store_true", help="give each of them a GPU")
    parser.add_argument("--address", default="local", help="a running cluster; default: one local node")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        if arguments.address == "local":
            keep_ray_on_this_machine(Path(home))
        detect_folder(arguments)


if __name__ == "__main__":
    main()
