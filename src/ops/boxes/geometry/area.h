#pragma once

#include "ops/boxes/geometry/box.h"

// The overlap of two rotated boxes, for T of float, double or a CPU's vector. So it has no branches.
//
// Press b's outline into a's rectangle: the result encloses just what they share, and its area is the
// integral of x dy. That changes smoothly with every input, so collinear edges and shared corners are no
// special case, as they are for methods that collect and sort the crossings.
namespace perceptops::rotated {

template <class T>
PERCEPTOPS_SHARED T least_of(T a, T b) {
#ifdef __CUDA_ARCH__
  return fmin(a, b);  // one instruction, and the same but for NaN and the sign of zero
#else
  return a < b ? a : b;
#endif
}

template <class T>
PERCEPTOPS_SHARED T most_of(T a, T b) {
#ifdef __CUDA_ARCH__
  return fmax(a, b);
#else
  return a > b ? a : b;
#endif
}

template <class T>
PERCEPTOPS_SHARED T magnitude_of(T value) {
#ifdef __CUDA_ARCH__
  return fabs(value);
#else
  return most_of(value, -value);
#endif
}

template <class T>
PERCEPTOPS_SHARED T clamped(T value, T low, T high) {
  return least_of(most_of(value, low), high);
}

/// False for a box that overlaps nothing.
template <class T>
PERCEPTOPS_SHARED auto hulls_touch(const BoxOf<T>& a, const BoxOf<T>& b) {
  const auto in_x = magnitude_of(b.x - a.x) <= a.extent_x + b.extent_x;
  const auto in_y = magnitude_of(b.y - a.y) <= a.extent_y + b.extent_y;
  return in_x & in_y;
}

/// Box b, seen from a's centre and axes. Lengths are doubled, so that a's corners are at (+-length, +-width).
/// The picture is mirrored where that makes b point into the first quadrant.
template <class T>
struct Sight {
  T x, y, cos, sin;
};

template <class T>
PERCEPTOPS_SHARED Sight<T> sight_of(const BoxOf<T>& a, const BoxOf<T>& b) {
  const T dx = 2 * (b.x - a.x);
  const T dy = 2 * (b.y - a.y);
  const T x = dx * a.cos + dy * a.sin;
  const T sin = b.sin * a.cos - b.cos * a.sin;
  const T cos = sin == 0 ? T{} + 1 : b.cos * a.cos + b.sin * a.sin;  // equal boxes give exactly 1
  return {cos * sin < 0 ? -x : x, dy * a.cos - dx * a.sin, magnitude_of(cos), magnitude_of(sin)};
}

/// Whether none of the four axes separates them. Boxes that are apart thus get 0, and not a rounding error.
template <class T>
PERCEPTOPS_SHARED auto meet(const BoxOf<T>& a, const BoxOf<T>& b, const Sight<T>& seen) {
  const auto [x, y, cos, sin] = seen;
  const auto along_a = magnitude_of(x) < a.length + (b.length * cos + b.width * sin);
  const auto across_a = magnitude_of(y) < a.width + (b.length * sin + b.width * cos);
  const auto along_b = magnitude_of(x * cos + y * sin) < b.length + (a.length * cos + a.width * sin);
  const auto across_b = magnitude_of(y * cos - x * sin) < b.width + (a.length * sin + a.width * cos);
  return along_a & across_a & along_b & across_b;
}

/// The direction of two opposite edges. It rises in x and in y.
template <class T>
struct Course {
  T reach;  ///< From an edge's middle to its ends.
  T dx, dy, per_dx, per_dy;
};

/// The integral of x dy along the edge whose middle is at (x, y), once it is pressed into the box.
template <class T>
PERCEPTOPS_SHARED T swept_by_edge(const BoxOf<T>& box, const Course<T>& course, T x, T y) {
  const T start = clamped((-box.width - y) * course.per_dy, -course.reach, course.reach);
  const T end = clamped((box.width - y) * course.per_dy, -course.reach, course.reach);
  const T enters = clamped((-box.length - x) * course.per_dx, start, end);
  const T leaves = clamped((box.length - x) * course.per_dx, start, end);
  const T inside = (leaves - enters) * (x + course.dx * ((enters + leaves) / 2));
  return course.dy * (inside + box.length * ((end - leaves) - (enters - start)));
}

/// The length that two intervals share, from their lengths and the distance between their middles.
template <class T>
PERCEPTOPS_SHARED T shared_length(T first, T second, T distance) {
  return clamped((first + second) / 2 - magnitude_of(distance), T{}, least_of(first, second));
}

/// For boxes that meet(). `per_cos` and `per_sin` are finite stand-ins for the reciprocals.
template <class T>
PERCEPTOPS_SHARED T shared_area(const BoxOf<T>& a, const BoxOf<T>& b, const Sight<T>& seen, T per_cos,
                                T per_sin) {
  const auto [x, y, cos, sin] = seen;
  const Course<T> along{b.length, cos, sin, per_cos, per_sin};
  const Course<T> across{b.width, sin, cos, per_sin, per_cos};  // mirrored in x, so that it rises too
  const T sides = swept_by_edge(a, along, x + b.width * sin, y - b.width * cos) -
                  swept_by_edge(a, along, x - b.width * sin, y + b.width * cos);
  const T ends = swept_by_edge(a, across, b.length * cos - x, y - b.length * sin) -
                 swept_by_edge(a, across, -b.length * cos - x, y + b.length * sin);
  return (sides + ends) / 4;
}

/// Divides in place of 0. It is far below the ratio of any two sides that are measured in float32.
inline constexpr float kLeastSine = 0x1p-100F;

template <class T>
PERCEPTOPS_SHARED T volume_of(const BoxOf<T>& box) {
  return box.length * box.width * box.height;
}

/// For boxes that meet(). Flat boxes turn it into their shared area.
template <class T>
PERCEPTOPS_SHARED T shared_volume(const BoxOf<T>& a, const BoxOf<T>& b, const Sight<T>& seen) {
  T tiny = T{} + kLeastSine;
  if constexpr (std::is_same_v<T, double>) tiny = 0x1p-400;
  const T area = shared_area(a, b, seen, 1 / most_of(seen.cos, tiny), 1 / most_of(seen.sin, tiny));
  return least_of(area * shared_length(a.height, b.height, b.z - a.z), least_of(volume_of(a), volume_of(b)));
}

PERCEPTOPS_SHARED bool ignores_union(Overlap overlap) {
  return overlap == Overlap::kArea || overlap == Overlap::kIof;
}

/// Any measure but ProbIoU, for boxes that meet().
template <class T>
PERCEPTOPS_SHARED T overlap_of(Overlap overlap, const BoxOf<T>& a, const BoxOf<T>& b, const Sight<T>& seen) {
  const T shared = shared_volume(a, b, seen);
  if (!ignores_union(overlap)) return shared > 0 ? shared / (volume_of(a) + (volume_of(b) - shared)) : T{};

  // A box inside another is covered exactly, however much larger that one is.
  const auto [x, y, cos, sin] = seen;
  const auto along = magnitude_of(x * cos + y * sin) + (a.length * cos + a.width * sin) <= b.length;
  const auto across = magnitude_of(y * cos - x * sin) + (a.length * sin + a.width * cos) <= b.width;
  const T area = (along & across) ? volume_of(a) : most_of(shared, T{});
  return overlap == Overlap::kArea ? area : area / volume_of(a);
}

/// Whether a pair is too delicate for float32. Without the union, the smaller box sets the scale of errors.
template <class T>
PERCEPTOPS_SHARED auto needs_double(Overlap overlap, const BoxOf<T>& a, const BoxOf<T>& b) {
  const T longest = most_of(most_of(a.length, a.width), most_of(b.length, b.width));
  const T shortest = least_of(least_of(a.length, a.width), least_of(b.length, b.width));
  const auto delicate = a.delicate + b.delicate != 0;
  return ignores_union(overlap)
             ? static_cast<decltype(delicate)>(delicate | (longest > kMostRatio * shortest))
             : delicate;
}

}  // namespace perceptops::rotated
