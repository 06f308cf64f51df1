#pragma once

#include "ops/boxes/geometry/area.h"
#include "ops/boxes/geometry/wide_row.h"

// The gradient of two rotated boxes' overlap. When a box moves, their shared area changes by what its edges
// sweep inside the other box, so only those parts of the edges are needed, and no polygon.
//
// It is in float64: where edges are nearly parallel, their crossing moves far with the last bits.
namespace perceptops::rotated {

/// A part of an edge, by the distances of its ends from the edge's middle.
struct Stretch {
  double start, end;

  /// Keeps the part where |at + slope * distance| is below `bound`, or with `closed` equal to it.
  PERCEPTOPS_SHARED void cut(double at, double slope, double bound, bool closed) {
    if (slope == 0) {
      if (closed ? magnitude_of(at) > bound : magnitude_of(at) >= bound) end = start;
      return;
    }
    const double first = (-bound - at) / slope;
    const double second = (bound - at) / slope;
    start = clamped(least_of(first, second), start, end);
    end = clamped(most_of(first, second), start, end);
  }
};

/// How the shared volume changes with each value of `box`. With `closed`, a face that lies in one of the
/// other's counts as inside it.
PERCEPTOPS_SHARED WideRow shared_volume_gradient(const BoxOf<double>& box, const BoxOf<double>& other,
                                                 double volume, bool closed) {
  // All is seen from the other's centre and axes.
  const double x = (box.x - other.x) * other.cos + (box.y - other.y) * other.sin;
  const double y = (box.y - other.y) * other.cos - (box.x - other.x) * other.sin;
  double normal_y = box.sin * other.cos - box.cos * other.sin;
  double normal_x = normal_y == 0 ? 1 : box.cos * other.cos + box.sin * other.sin;

  const double rise = box.z - other.z;
  const double height = shared_length(box.height, other.height, rise);
  WideRow gradient{0, 0, 0, 0, 0, 0, 0};
  for (int edge = 0; edge < 4; ++edge) {
    const double out = (edge % 2 == 0 ? box.length : box.width) / 2;
    const double reach = (edge % 2 == 0 ? box.width : box.length) / 2;
    Stretch inside{-reach, reach};
    inside.cut(x + out * normal_x, -normal_y, other.length / 2, closed);
    inside.cut(y + out * normal_y, normal_x, other.width / 2, closed);
    const double face = (inside.end - inside.start) * height;
    gradient.x += face * (normal_x * other.cos - normal_y * other.sin);
    gradient.y += face * (normal_x * other.sin + normal_y * other.cos);
    (edge % 2 == 0 ? gradient.length : gradient.width) += face / 2;
    gradient.angle -= face * (inside.start + inside.end) / 2;
    const double next_x = -normal_y;
    normal_y = normal_x;
    normal_x = next_x;
  }
  for (int side = -1; side <= 1; side += 2) {
    const double beyond = side * rise + (box.height - other.height) / 2;
    const double face = beyond < 0 || (closed && beyond == 0) ? volume / height : 0;
    gradient.z += side * face;
    gradient.height += face / 2;
  }
  return gradient;
}

struct Gradients {
  WideRow a{0, 0, 0, 0, 0, 0, 0};
  WideRow b{0, 0, 0, 0, 0, 0, 0};
};

/// The gradient of `weight` times any measure but ProbIoU.
PERCEPTOPS_SHARED Gradients overlap_gradients(Overlap overlap, const WideRow& first, const WideRow& second,
                                              double weight) {
  if (!is_valid(first) || !is_valid(second)) return {};
  const BoxOf<double> a = wide_box(first);
  const BoxOf<double> b = wide_box(second);
  const Sight<double> seen = sight_of(a, b);
  if (!meet(a, b, seen)) return {};
  const double shared = shared_volume(a, b, seen);
  if (!(shared > 0)) return {};

  // The measure's derivatives by the shared volume, and by each box's own.
  double by_shared = weight;
  double by_a = 0;
  double by_b = 0;
  if (overlap == Overlap::kIof) {
    by_shared = weight / volume_of(a);
    by_a = -by_shared * (shared / volume_of(a));
  } else if (overlap != Overlap::kArea) {
    const double covered = volume_of(a) + (volume_of(b) - shared);
    by_a = by_b = -weight / covered * (shared / covered);
    by_shared = weight / covered - by_a;
  }
  const auto chained = [&](const BoxOf<double>& box, const WideRow& inner, double by_own) {
    return WideRow{by_shared * inner.x,
                   by_shared * inner.y,
                   by_shared * inner.length + by_own * box.width * box.height,
                   by_shared * inner.width + by_own * box.length * box.height,
                   by_shared * inner.angle,
                   by_shared * inner.z,
                   by_shared * inner.height + by_own * box.length * box.width};
  };
  return {chained(a, shared_volume_gradient(a, b, shared, false), by_a),
          chained(b, shared_volume_gradient(b, a, shared, true), by_b)};
}

}  // namespace perceptops::rotated
