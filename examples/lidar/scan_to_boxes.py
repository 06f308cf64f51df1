"""From a LiDAR scan to final boxes in one ONNX file, drawn from above.

    pip install torch onnxscript onnxruntime matplotlib
    python scan_to_boxes.py 000000.bin

The scan is in KITTI's format: float32 x, y, z and reflectance. The network is a small PointPillars whose
weights are seeded and NOT TRAINED. Its boxes show that the pipeline runs, and are no detections.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

import perceptops
import perceptops.onnxruntime

# OpenPCDet's PointPillars for KITTI: cars, pedestrians and cyclists.
RANGE = [0, -39.68, -3, 69.12, 39.68, 1]
MAP_SHAPE = (496, 432)
PILLARS: dict[str, Any] = {
    "point_cloud_range": RANGE,
    "voxel_size": [0.16, 0.16, 4],
    "max_voxels": 16000,
    "max_points_per_voxel": 32,
}
BODIES = [[3.9, 1.6, 1.56], [0.8, 0.6, 1.73], [1.76, 0.6, 1.73]]
ANCHORS: dict[str, Any] = {
    "point_cloud_range": RANGE,
    "anchors": [[*body, yaw] for body in BODIES for yaw in (0, 1.57)],
    "anchor_bottom_height": [-1.78, -0.6, -0.6],
    "score_threshold": 0.1,
}
SUPPRESSION: dict[str, Any] = {
    "score_threshold": 0.1,
    "iou_threshold": 0.01,
    "max_candidates": 4096,
    "max_output_boxes": 500,
    "class_agnostic": True,
}


class PointPillars(torch.nn.Module):
    def __init__(self, channels: int = 8) -> None:
        super().__init__()
        anchors = 2 * len(BODIES)
        self.head_sizes = [anchors * len(BODIES), anchors * 7, anchors * 2]
        # Without biases, empty ground has no features, and so no boxes.
        self.point_layer = torch.nn.Linear(6, channels, bias=False)
        self.map_layer = torch.nn.Conv2d(channels, channels, 3, stride=2, padding=1, bias=False)
        self.head = torch.nn.Conv2d(channels, sum(self.head_sizes), 1, bias=False)

    def encode(self, features: torch.Tensor) -> torch.Tensor:
        """From each point's offsets within its pillar to one vector for the pillar."""
        return torch.relu(self.point_layer(features[..., 4:])).amax(dim=2)

    def predict(self, canvas: torch.Tensor) -> list[torch.Tensor]:
        """Class logits, deltas and direction logits, channels last."""
        outputs = self.head(torch.relu(self.map_layer(canvas))).permute(0, 2, 3, 1)
        logits, deltas, directions = outputs.split(self.head_sizes, dim=3)
        return [40 * logits - 4, deltas, directions]

    def forward(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        voxels = perceptops.voxelize(points, **PILLARS)
        canvas = perceptops.pillar_scatter(
            self.encode(voxels.features), voxels.coords, voxels.count, dense_shape=MAP_SHAPE
        )
        rows, count = perceptops.decode_boxes_3d(*self.predict(canvas), **ANCHORS)
        found = perceptops.nms_rotated(
            rows, rows[..., 8:], labels=rows[..., 7], num_boxes=count, **SUPPRESSION
        )
        return found.boxes, found.count


def seeded_network() -> PointPillars:
    torch.manual_seed(0)
    return PointPillars().eval()


def export(network: PointPillars, path: Path) -> None:
    """The file takes a scan of any length."""
    torch.onnx.export(
        network,
        (torch.zeros(1, 1000, 4),),
        path,
        input_names=["points"],
        output_names=["boxes", "count"],
        dynamic_shapes=({1: torch.export.Dim.DYNAMIC},),
        external_data=False,
        verbose=False,
    )


def detect(path: Path, scan: NDArray[Any]) -> NDArray[Any]:
    """Rows of x, y, z, length, width, height, yaw, class and score."""
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(perceptops.onnxruntime.library_path())
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    boxes, count = session.run(None, {"points": scan[None]})
    return np.asarray(boxes[0, : count[0]])


def draw(scan: NDArray[Any], boxes: NDArray[Any], path: Path) -> None:
    x, y, _, length, width, _, yaw, label, _ = boxes.T[..., None]
    corners = x + 1j * y + (length * [1, -1, -1, 1] + 1j * width * [1, 1, -1, -1]) / 2 * np.exp(1j * yaw)
    colours = [f"C{number:.0f}" for number in label[:, 0]]
    figure = Figure(figsize=(8, 9), layout="tight")
    axes = figure.subplots()
    axes.plot(scan[:, 0], scan[:, 1], ",", color="grey")
    outlines = list(np.stack([corners.real, corners.imag], axis=-1))
    axes.add_collection(PolyCollection(outlines, facecolors="none", edgecolors=colours, zorder=3))
    axes.set(xlim=RANGE[0::3], ylim=RANGE[1::3], aspect="equal", xlabel="x (m)", ylabel="y (m)")
    axes.set_title(f"{len(boxes)} boxes from weights that are not trained")
    figure.savefig(path, dpi=120)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scan", type=Path)
    parser.add_argument("--model", type=Path, default=Path("pointpillars.onnx"), help="default: %(default)s")
    parser.add_argument("--picture", type=Path, default=Path("boxes.png"), help="default: %(default)s")
    arguments = parser.parse_args(words)
    values = np.fromfile(arguments.scan, np.float32) if arguments.scan.is_file() else np.zeros(1)
    if len(values) % 4 != 0 or not ((values[3::4] >= 0) & (values[3::4] <= 1)).all():
        parser.error(
            f"{arguments.scan}: expected a KITTI .bin file: float32 x, y, z and a reflectance of 0 to 1"
        )

    scan = values.reshape(-1, 4)
    export(seeded_network(), arguments.model)
    boxes = detect(arguments.model, scan)
    draw(scan, boxes, arguments.picture)
    print(
        f"{len(scan)} points gave {len(boxes)} boxes. The weights are not trained, so they are no detections."
    )
    print(f"Wrote {arguments.model} and {arguments.picture}")


if __name__ == "__main__":
    main()
