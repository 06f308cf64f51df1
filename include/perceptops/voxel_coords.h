#pragma once

#include <array>

#include "perceptops/run.h"

namespace perceptops {

/// Each point's cell in the grid of VoxelizePacked, as mmcv's dynamic voxelization gives it.
///
/// Input:  points float32 [M,C], x y z first.
/// Output: int32 [M,3] as (z, y, x). All three are -1 for a point outside the grid, or with a NaN.
struct VoxelCoords {
  std::array<float, 6> point_cloud_range{};  ///< Three minima, then three maxima.
  std::array<float, 3> voxel_size{};
};

}  // namespace perceptops
