"""As much of spconv 1 as OpenPCDet's pillar models need, which is little but the voxel generator."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

from perceptops import voxelize_packed

__all__ = ["__version__", "conv", "utils"]

__version__ = "1.2.1"


@dataclass
class VoxelGeneratorV2:
    voxel_size: Any
    point_cloud_range: Any
    max_num_points: int
    max_voxels: int = 20000

    def generate(self, points: Any, max_voxels: int | None = None) -> dict[str, Any]:
        found = voxelize_packed(
            [points],
            point_cloud_range=self.point_cloud_range,
            voxel_size=self.voxel_size,
            max_voxels=max_voxels or self.max_voxels,
            max_points_per_voxel=self.max_num_points,
        )
        return {
            "voxels": found.voxels,
            "coordinates": found.coords[:, 1:].copy(),
            "num_points_per_voxel": found.points_per_voxel,
            "voxel_num": len(found.voxels),
        }


class SparseConvolution:
    """OpenPCDet looks for its instances when it loads a checkpoint."""


utils = ModuleType("spconv.utils")
vars(utils)["VoxelGeneratorV2"] = VoxelGeneratorV2
conv = ModuleType("spconv.conv")
vars(conv)["SparseConvolution"] = SparseConvolution
