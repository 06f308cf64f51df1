#pragma once

#include <algorithm>
#include <span>

#include "ops/points/voxelize/rules.h"

namespace perceptops::packed_voxels {

using voxelize::Axis;

/// Points are numbered through all the clouds, and their number fits an int32.
struct Clouds {
  std::span<const Input> tensors;

  [[nodiscard]] std::int64_t count() const { return std::ssize(tensors); }
  [[nodiscard]] std::int32_t channels() const { return static_cast<std::int32_t>(tensors[0].shape[1]); }
  [[nodiscard]] std::int32_t length(std::int64_t cloud) const {
    return static_cast<std::int32_t>(tensors[cloud].shape[0]);
  }
  [[nodiscard]] const float* points(std::int64_t cloud) const {
    return static_cast<const float*>(tensors[cloud].data);
  }

  [[nodiscard]] std::int32_t point_count() const {
    std::int32_t total = 0;
    for (std::int64_t cloud = 0; cloud < count(); ++cloud) total += length(cloud);
    return total;
  }

  [[nodiscard]] std::int32_t longest() const {
    std::int32_t most = 0;
    for (std::int64_t cloud = 0; cloud < count(); ++cloud) most = std::max(most, length(cloud));
    return most;
  }
};

struct Axes {
  Axis x, y, z;
};

struct AssignProblem {
  Clouds clouds;
  Axes axes;
  std::int32_t point_count;
  std::int32_t max_voxels;  ///< Neither limit is 0.
  std::int32_t max_points;

  std::int32_t* count;
  std::int32_t* voxel_of_point;
  std::int32_t* place_of_point;
  std::int32_t* points_per_voxel;
};

struct PackProblem {
  Clouds clouds;
  Axes axes;
  std::int32_t point_count;
  std::int32_t channels;
  std::int32_t voxel_count;
  std::int32_t max_points;  ///< Not 0.
  bool mean;

  const std::int32_t* voxel_of_point = nullptr;
  const std::int32_t* place_of_point = nullptr;
  const std::int32_t* sizes = nullptr;

  float* voxels;
  std::int32_t* coords;
  std::int32_t* points_per_voxel;
  std::int32_t* voxel_of_point_copy = nullptr;  ///< Only VoxelizePacked wants one.

  [[nodiscard]] PERCEPTOPS_SHARED std::int64_t values_per_voxel() const {
    return std::int64_t{mean ? 1 : max_points} * channels;
  }
  [[nodiscard]] PERCEPTOPS_SHARED std::int64_t voxel_values() const {
    return voxel_count * values_per_voxel();
  }

  /// Whether there is such a place in the outputs.
  [[nodiscard]] PERCEPTOPS_SHARED bool holds(std::int32_t voxel, std::int32_t place) const {
    return voxel >= 0 && voxel < voxel_count && place >= 0 && place < max_points;
  }

  PERCEPTOPS_SHARED void write_coords(std::int32_t voxel, std::int32_t cloud, const float* point) const {
    std::int32_t* row = coords + std::int64_t{voxel} * 4;
    row[0] = cloud;
    row[1] = cell_along(axes.z, point[2]);
    row[2] = cell_along(axes.y, point[1]);
    row[3] = cell_along(axes.x, point[0]);
  }
};

/// Of VoxelizePacked. What passes from one step to the other is null, as it lies in the workspace.
struct Problem {
  AssignProblem assign;
  PackProblem pack;
};

/// Both devices add a voxel's points in their order and in double, which keeps the last places of a long sum.
PERCEPTOPS_SHARED float mean_of(double sum, std::int32_t points) {
  return points > 0 ? static_cast<float>(sum / points) : 0;
}

extern const Backend<AssignProblem> kAssignOnCpu;
extern const Backend<AssignProblem> kAssignOnCuda;
extern const Backend<PackProblem> kPackOnCpu;
extern const Backend<PackProblem> kPackOnCuda;
extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::packed_voxels
