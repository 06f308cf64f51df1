#pragma once

#include "ops/boxes/geometry/wide_row.h"
#include "ops/points/in_boxes/problem.h"

// The arithmetic that the CPU and the GPU share. A test of upright hulls in float32 dismisses most pairs. The
// others are settled in float64, so every type and any distance from the origin take the same path.
namespace perceptops::points_in_boxes {

struct Point {
  double x, y, z;
};

/// Rounding keeps the order of numbers, so it holds the rounded x and y of every point in its box.
struct alignas(16) Hull {
  float x1, y1, x2, y2;
};

PERCEPTOPS_SHARED Hull empty_hull() { return {FLT_MAX, FLT_MAX, -FLT_MAX, -FLT_MAX}; }

struct Solid {
  Point centre;
  double cos, sin;
  float along, across, up;  ///< The largest distances from the centre that are inside.

  /// Distances are rounded first, so that a point on a face stays there when the yaw is a rounded pi / 2.
  [[nodiscard]] PERCEPTOPS_SHARED bool holds(const Point& point) const {
    const double dx = point.x - centre.x;
    const double dy = point.y - centre.y;
    const auto distance = [](double offset) { return std::fabs(static_cast<float>(offset)); };
    return distance(dx * cos + dy * sin) <= along && distance(dy * cos - dx * sin) <= across &&
           distance(point.z - centre.z) <= up;
  }
};

PERCEPTOPS_SHARED Point load_point(const Problem& p, std::int64_t cloud, std::int64_t point) {
  const Rows& rows = p.points;
  const std::int64_t at = cloud * rows.cloud_step + point * rows.row_step;
  return {load_double(rows.data, rows.dtype, at), load_double(rows.data, rows.dtype, at + rows.value_step),
          load_double(rows.data, rows.dtype, at + 2 * rows.value_step)};
}

/// `solid` is left as it is where the hull is empty.
PERCEPTOPS_SHARED Hull load_box(const Problem& p, std::int64_t cloud, std::int64_t number, Solid& solid) {
  const Rows& rows = p.boxes;
  const rotated::WideRow row =
      rotated::load_wide_row(rows.data, rows.dtype, cloud * rows.cloud_step + number * rows.row_step,
                             rows.value_step, rotated::kSolidWidth, Overlap::kIou3d);
  const float along = narrowed(row.length / 2 + p.op.margin);
  const float across = narrowed(row.width / 2 + p.op.margin);
  if (!rotated::is_valid(row) || !(along > 0 && across > 0)) return empty_hull();

  const auto box = rotated::wide_box(row);
  const auto last_inside = [&](float half) {
    return p.op.strict ? float_from_bits(bits_of(half) - 1) : half;
  };
  const double z = p.op.origin == PointsInBoxes::Origin::kBottom ? row.z + row.height / 2 : row.z;
  solid = {{row.x, row.y, z},       box.cos, box.sin, last_inside(along), last_inside(across),
           narrowed(row.height / 2)};

  constexpr double kSlack = 1 + 1e-6;  // for the rounding in holds()
  const double extent_x = kSlack * (along * std::fabs(box.cos) + across * std::fabs(box.sin));
  const double extent_y = kSlack * (along * std::fabs(box.sin) + across * std::fabs(box.cos));
  return {static_cast<float>(row.x - extent_x), static_cast<float>(row.y - extent_y),
          static_cast<float>(row.x + extent_x), static_cast<float>(row.y + extent_y)};
}

}  // namespace perceptops::points_in_boxes
