#pragma once

#include <cfloat>
#include <cmath>

#include "core/scalar.h"

// What the kernels of boxes need for float64 input. A box that float32 holds well is near the origin, and is
// rounded. Any other is far, and is measured in float64.
namespace perceptops {

/// Rounding moves a near box by at most this share of its shorter side.
inline constexpr double kMostRounding = 1e-5;

PERCEPTOPS_SHARED double load_double(const void* data, DType dtype, std::int64_t index) {
  return dtype == DType::kFloat64 ? static_cast<const double*>(data)[index] : load_float(data, dtype, index);
}

PERCEPTOPS_SHARED void store_double(void* data, DType dtype, std::int64_t index, double value) {
  if (dtype != DType::kFloat64) return store_float(data, dtype, index, static_cast<float>(value));
  static_cast<double*>(data)[index] = value;
}

/// The nearest float32, but a finite value stays finite.
PERCEPTOPS_SHARED float narrowed(double value) {
  if (value > FLT_MAX && value <= DBL_MAX) return FLT_MAX;
  return value < -FLT_MAX && value >= -DBL_MAX ? -FLT_MAX : static_cast<float>(value);
}

}  // namespace perceptops
