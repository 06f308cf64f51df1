#pragma once

#include "ops/boxes/geometry/gradient.h"
#include "ops/boxes/geometry/measure.h"
#include "ops/boxes/iou/problem.h"

// What the CPU and the GPU do for one pair.
namespace perceptops::rotated {

/// `a` and `b` are the boxes of that row and column, and their hulls touch.
template <bool kMayBeWide = true>
PERCEPTOPS_SHARED float measure_pair(const Problem& p, const Box& a, std::int64_t row, const Box& b,
                                     std::int64_t column) {
  if (kMayBeWide && either_is_far(a, b)) {
    return measure_in_double(p.overlap, p.a.wide_row(row, p.overlap), p.b.wide_row(column, p.overlap));
  }
  return measure(p.overlap, a, b);
}

/// Values that the measure does not read get 0.
PERCEPTOPS_SHARED void store_gradient(void* data, const Boxes& boxes, std::int64_t row, Overlap overlap,
                                      const WideRow& gradient) {
  std::int64_t at = row * boxes.width;
  const auto put = [&](double value) { store_double(data, boxes.dtype, at++, value); };
  const bool solid = boxes.width != kFlatWidth;
  put(gradient.x);
  put(gradient.y);
  if (solid) put(overlap == Overlap::kIou3d ? gradient.z : 0);
  put(gradient.length);
  put(gradient.width);
  if (solid) put(overlap == Overlap::kIou3d ? gradient.height : 0);
  put(gradient.angle);
  while (at < (row + 1) * boxes.width) put(0);
}

PERCEPTOPS_SHARED void write_gradients(const GradientProblem& p, std::int64_t row) {
  const Gradients gradients =
      overlap_gradients(p.overlap, p.a.wide_row(row, p.overlap), p.b.wide_row(row, p.overlap),
                        p.grad_output[row * p.grad_step]);
  store_gradient(p.grad_a, p.a, row, p.overlap, gradients.a);
  store_gradient(p.grad_b, p.b, row, p.overlap, gradients.b);
}

}  // namespace perceptops::rotated
