#pragma once

#include "ops/points/voxelize/rules.h"

namespace perceptops::voxel_coords {

struct Problem {
  std::int64_t count;
  std::int64_t channels;
  voxelize::Axis x, y, z;

  const float* points;
  std::int32_t* coords;

  PERCEPTOPS_SHARED void write(std::int64_t point) const {
    const float* xyz = points + point * channels;
    const std::int32_t column = cell_along(x, xyz[0]);
    const std::int32_t row = cell_along(y, xyz[1]);
    const std::int32_t layer = cell_along(z, xyz[2]);
    const bool inside = column >= 0 && row >= 0 && layer >= 0;
    coords[point * 3] = inside ? layer : -1;
    coords[point * 3 + 1] = inside ? row : -1;
    coords[point * 3 + 2] = inside ? column : -1;
  }
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::voxel_coords
