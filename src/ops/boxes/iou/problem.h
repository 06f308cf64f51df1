#pragma once

#include "core/backend.h"
#include "ops/boxes/geometry/box.h"

namespace perceptops::rotated {

/// An input where it lies. Steps are in elements.
struct Boxes {
  const void* data;
  DType dtype;
  std::int64_t count;
  std::int64_t width;
  std::int64_t row_step;
  std::int64_t value_step;

  /// Past the last row, one that overlaps nothing.
  [[nodiscard]] PERCEPTOPS_SHARED Box at(std::int64_t row, Overlap overlap) const {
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

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::rotated
