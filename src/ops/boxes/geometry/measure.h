#pragma once

#include "core/shared_math.h"
#include "ops/boxes/geometry/area.h"
#include "ops/boxes/geometry/wide_row.h"

// The measures of one pair of boxes, with the same bits on the CPU and the GPU.
namespace perceptops::rotated {

/// Two boxes as Gaussians, in sums that cannot cancel.
template <class T>
struct Gaussians {
  T own;     ///< Four times the root of the product of their covariances' determinants.
  T excess;  ///< The determinant of the summed covariances, less `own`.
  T offset;  ///< 12 times that determinant, times the squared Mahalanobis distance of the centres.
};

template <class T>
PERCEPTOPS_SHARED Gaussians<T> gaussians_of(const BoxOf<T>& a, const BoxOf<T>& b) {
  const auto square = [](T value) { return value * value; };
  const T own = (a.length * a.width) * (b.length * b.width) * (T{1} / 36);
  const T cos = b.cos * a.cos + b.sin * a.sin;
  const T sin = b.sin * a.cos - b.cos * a.sin;
  const T excess = (square(a.length * a.width - b.length * b.width) +
                    square(cos * (a.length * b.width - a.width * b.length)) +
                    square(sin * (a.length * b.length - a.width * b.width))) *
                   (T{1} / 144);
  const T dx = b.x - a.x;
  const T dy = b.y - a.y;
  const auto offset_for = [&](const BoxOf<T>& box) {
    return square(box.width * (dx * box.cos + dy * box.sin)) +
           square(box.length * (dy * box.cos - dx * box.sin));
  };
  return {own, excess, offset_for(a) + offset_for(b)};
}

/// Ultralytics' formula, arranged so that nothing cancels: near 1 its square root would magnify the error.
template <class T>
PERCEPTOPS_SHARED T probiou_of(const BoxOf<T>& a, const BoxOf<T>& b) {
  constexpr T kEpsilon = kProbIouEpsilon;
  const auto [own, excess, offset] = gaussians_of(a, b);
  const T apart = offset / (48 * (own + excess + kEpsilon));
  if (!(apart < 100)) return 0;

  // The Bhattacharyya coefficient is exp(-apart) / root.
  const T per_own = 1 / (own + kEpsilon);
  const T root = std::sqrt((own + excess) * per_own + kEpsilon);
  const T root_less_one = ((excess - kEpsilon) * per_own + kEpsilon) / (root + 1);
  const T remains = shared_exp(static_cast<float>(-apart));
  const T lost = apart < T{1} / 64 ? apart * (1 - apart / 2 * (1 - apart * (T{1} / 3))) : 1 - remains;
  const T hellinger = std::sqrt(most_of((root_less_one + lost) / root, kEpsilon) + kEpsilon);

  // 1 - hellinger, in a form that is exactly 0 for boxes far apart.
  return clamped(remains / root - kEpsilon, T{}, T{1}) / (1 + hellinger);
}

template <class T>
PERCEPTOPS_SHARED T measure_in(Overlap overlap, const BoxOf<T>& a, const BoxOf<T>& b) {
  if (overlap == Overlap::kProbIou) return probiou_of(a, b);
  const Sight<T> seen = sight_of(a, b);
  return meet(a, b, seen) ? overlap_of(overlap, a, b, seen) : 0;
}

PERCEPTOPS_SHARED Row row_of(const Box& box) {
  return {box.x, box.y, box.length, box.width, box.angle, box.z, box.height};
}

/// Rare, and kept out of line so that it costs a kernel no registers.
template <class T>
#ifdef __CUDACC__
__host__ __device__ __noinline__
#endif
    inline float measure_in_double(Overlap overlap, RowOf<T> a, RowOf<T> b) {
  return static_cast<float>(measure_in(overlap, wide_box(widened(a)), wide_box(widened(b))));
}

/// Neither box is one that overlaps nothing.
PERCEPTOPS_SHARED float measure(Overlap overlap, const Box& a, const Box& b) {
  if (needs_double(overlap, a, b)) return measure_in_double(overlap, row_of(a), row_of(b));
  return measure_in(overlap, a, b);
}

}  // namespace perceptops::rotated
