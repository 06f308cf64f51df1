#pragma once

#include "ops/boxes/float64.h"
#include "ops/boxes/geometry/box.h"

// Rotated boxes in float64.
namespace perceptops::rotated {

using WideRow = RowOf<double>;

template <class T>
PERCEPTOPS_SHARED WideRow widened(const RowOf<T>& row) {
  return {row.x, row.y, row.length, row.width, row.angle, row.z, row.height};
}

/// load_row() for every floating-point type.
PERCEPTOPS_SHARED WideRow load_wide_row(const void* data, DType dtype, std::int64_t at, std::int64_t step,
                                        std::int64_t width, Overlap overlap) {
  if (dtype == DType::kFloat64) return load_row(static_cast<const double*>(data) + at, step, width, overlap);
  return widened(load_row(data, dtype, at, step, width, overlap));
}

/// For a valid row. The box has no hull.
PERCEPTOPS_SHARED BoxOf<double> wide_box(const WideRow& row) {
  BoxOf<double> box{row.x, row.y, 0, 0, row.length, row.width, 1, 0, row.z, row.height, row.angle, 0};
  const float angle = narrowed(row.angle);
  set_direction(box, phase_of(angle) + phase_of(narrowed(row.angle - angle)));
  return box;
}

/// Box::delicate of a far box. That of two others never adds up to it.
inline constexpr float kFar = 4;

/// Whether the pair must be measured from its wide rows.
PERCEPTOPS_SHARED bool either_is_far(const Box& a, const Box& b) { return a.delicate + b.delicate >= kFar; }

/// The row rounded to float32. A far box is marked, and its hull grows by what the rounding has moved.
PERCEPTOPS_SHARED Box rounded_box(const WideRow& row, Overlap overlap, float least = 0) {
  const Row near{narrowed(row.x),     narrowed(row.y), narrowed(row.length), narrowed(row.width),
                 narrowed(row.angle), narrowed(row.z), narrowed(row.height)};
  Box box = make_box(near, overlap, least);
  if (!is_valid(near)) return box;
  const double moved = std::fmax(std::fabs(row.x - near.x), std::fabs(row.y - near.y)) +
                       std::fabs(row.length - near.length) + std::fabs(row.width - near.width) +
                       std::fmin(std::fabs(row.angle - near.angle), 1.0) * std::fmax(row.length, row.width);
  const double raised = std::fabs(row.z - near.z) + std::fabs(row.height - near.height);
  if (moved <= kMostRounding * std::fmin(row.length, row.width) && raised <= kMostRounding * row.height) {
    return box;
  }
  box.delicate = kFar;
  box.extent_x = narrowed(box.extent_x + 4 * moved);
  box.extent_y = narrowed(box.extent_y + 4 * moved);
  return box;
}

}  // namespace perceptops::rotated
