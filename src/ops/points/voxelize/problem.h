#pragma once

#include <cstdint>

#include "core/backend.h"

namespace perceptops::voxelize {

struct Axis {
  float low;
  float high;
  float size;
  std::int32_t cells;  ///< 1 to 2^20.
};

struct Problem {
  std::int64_t batch;
  std::int32_t capacity;  ///< M.
  std::int32_t channels;
  Axis x, y, z;
  std::int32_t max_voxels;
  std::int32_t max_points;
  std::int32_t feature_count;

  const float* points;
  const std::int32_t* num_points;  ///< May be null.

  float* features;
  std::int32_t* coords;
  std::int32_t* count;
  std::int32_t* points_per_voxel;  ///< May be null.
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::voxelize
