#pragma once

#include <array>
#include <cstdint>

#include "perceptops/run.h"

// Voxels of clouds of any lengths, with no unused row, as spconv makes them for training.
//
// The grid is (max - min) / size rounded half up, and a point counts when its cell is inside. Voxels are
// numbered by their first point, cloud after cloud, and each keeps its first points.
namespace perceptops {

/// The number of voxels, T, depends on the data, so call it with run_allocating().
///
/// Inputs:  N clouds float32 [M,C], x y z first, with S points in all. N is at least 1.
/// Outputs: voxels float32 [T,P,C], zero padded; coords int32 [T,4] as (cloud, z, y, x); points_per_voxel
///          int32 [T]; voxel_of_point int32 [S], which is -1 for a point that is not kept.
struct VoxelizePacked {
  std::array<float, 6> point_cloud_range{};  ///< Three minima, then three maxima.
  std::array<float, 3> voxel_size{};
  std::int32_t max_voxels = 0;            ///< For each cloud; 0 for no limit.
  std::int32_t max_points_per_voxel = 0;  ///< P. With `mean` it may be 0, for no limit.
  bool mean = false;                      ///< voxels is [T,C]: the mean of each voxel's kept points.
};

/// AssignVoxels and PackVoxels are the two halves of VoxelizePacked, and neither waits. With a fixed
/// voxel_count they can be captured in a CUDA graph.
///
/// Inputs:  N clouds float32 [M,C], x y z first, with S points in all. N is at least 1.
/// Outputs: count int32 [N], each cloud's voxels; voxel_of_point and place_of_point (within its voxel)
///          int32 [S], both -1 for a point that is not kept; points_per_voxel int32 [S], zero past the last
///          voxel.
struct AssignVoxels {
  std::array<float, 6> point_cloud_range{};  ///< Three minima, then three maxima.
  std::array<float, 3> voxel_size{};
  std::int32_t max_voxels = 0;            ///< For each cloud; 0 for no limit.
  std::int32_t max_points_per_voxel = 0;  ///< 0 for no limit.
};

/// Inputs:  the last three outputs of AssignVoxels, then its clouds.
/// Outputs: voxels float32 [T,P,C], zero padded; coords int32 [T,4] as (cloud, z, y, x); points_per_voxel
///          int32 [T].
struct PackVoxels {
  std::array<float, 6> point_cloud_range{};  ///< These three are those of AssignVoxels.
  std::array<float, 3> voxel_size{};
  std::int32_t max_points_per_voxel = 0;  ///< P. It may be 0 only with `mean`.
  std::int32_t voxel_count = 0;           ///< T, at most S. Rows past the last voxel are zero.
  bool mean = false;                      ///< voxels is [T,C]: the mean of each voxel's kept points.
};

}  // namespace perceptops
