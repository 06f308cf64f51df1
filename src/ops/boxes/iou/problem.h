#pragma once

#include "core/backend.h"
#include "ops/boxes/geometry/wide_row.h"

namespace perceptops::rotated {

/// The width of a row (x1, y1, x2, y2).
inline constexpr int kCornersWidth = 4;

/// An input where it lies. Steps are in elements.
struct Boxes {
  const void* data;
  DType dtype;
  std::int64_t count;
  std::int64_t width;
  std::int64_t row_step;
  std::int64_t value_step;

  /// Whether float32 may not hold its boxes. The middle of two corners needs more bits than they have.
  [[nodiscard]] PERCEPTOPS_SHARED bool is_wide() const {
    return dtype == DType::kFloat64 || width == kCornersWidth;
  }

  [[nodiscard]] PERCEPTOPS_SHARED WideRow wide_row(std::int64_t row, Overlap overlap) const {
    if (width != kCornersWidth) return load_wide_row(data, dtype, row * row_step, value_step, width, overlap);
    const auto value = [&](int i) { return load_double(data, dtype, row * row_step + i * value_step); };
    return {(value(0) + value(2)) / 2, (value(1) + value(3)) / 2, value(2) - value(0), value(3) - value(1),
            0};
  }

  /// Past the last row, one that overlaps nothing. Without kMayBeWide, a kernel is spared that code.
  template <bool kMayBeWide = true>
  [[nodiscard]] PERCEPTOPS_SHARED Box at(std::int64_t row, Overlap overlap) const {
    if (kMayBeWide && is_wide() && row < count) return rounded_box(wide_row(row, overlap), overlap);
    return make_box(row < count ? load_row(data, dtype, row * row_step, value_step, width, overlap) : Row{},
                    overlap);
  }
};

struct Problem {
  Boxes a;
  Boxes b;
  bool aligned;
  Overlap overlap;
  float* output;
};

struct GradientProblem {
  Boxes a;
  Boxes b;
  Overlap overlap;
  const float* grad_output;
  std::int64_t grad_step;
  void* grad_a;
  void* grad_b;
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;
extern const Backend<GradientProblem> kCpuGradient;
extern const Backend<GradientProblem> kCudaGradient;

}  // namespace perceptops::rotated
