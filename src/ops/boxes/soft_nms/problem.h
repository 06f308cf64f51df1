#pragma once

#include "core/backend.h"
#include "ops/boxes/nms/problem.h"
#include "perceptops/soft_nms.h"

namespace perceptops::soft_nms {

/// Of `p`, the sizes, the boxes, the scores and the outputs count.
struct Problem {
  SoftNms op;
  nms::Problem p;

  /// Whether the arithmetic is float64, and not float32.
  [[nodiscard]] bool is_wide() const {
    return p.boxes.dtype == DType::kFloat64 || p.scores.dtype == DType::kFloat64;
  }
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::soft_nms
