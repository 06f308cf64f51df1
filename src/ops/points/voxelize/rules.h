#pragma once

#include "core/scalar.h"
#include "ops/points/voxelize/problem.h"

// The arithmetic that the CPU and the GPU share.
namespace perceptops::voxelize {

PERCEPTOPS_SHARED std::int32_t points_in(const Problem& p, std::int64_t cloud) {
  return p.num_points == nullptr ? p.capacity : clamp_count(load_fresh(p.num_points + cloud), p.capacity);
}

/// The cell along one axis, or -1 for a coordinate that is outside or NaN.
PERCEPTOPS_SHARED std::int32_t cell_along(const Axis& axis, float coordinate) {
  if (coordinate >= axis.low && coordinate < axis.high) {
    const float cell = (coordinate - axis.low) / axis.size;
    if (cell < static_cast<float>(axis.cells)) return static_cast<std::int32_t>(cell);
  }
  return -1;
}

PERCEPTOPS_SHARED float centre_along(const Axis& axis, std::int32_t cell) {
  return (static_cast<float>(cell) + 0.5F) * axis.size + axis.low;
}

}  // namespace perceptops::voxelize
