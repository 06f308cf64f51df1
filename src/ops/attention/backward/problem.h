#pragma once

#include "ops/attention/problem.h"

namespace perceptops::attention_backward {

struct Problem : attention::Sampling {
  /// The GPU's value gradient is then the same on every run. The CPU's always is.
  bool deterministic;

  const void* grad_output;  ///< [N,Q,M,D], of value's type.

  // Each has the shape and the type of its input.
  void* grad_value;
  void* grad_locations;
  void* grad_weights;
  void* grad_references = nullptr;
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;
extern const Backend<Problem> kFusedCpuBackend;
extern const Backend<Problem> kFusedCudaBackend;

}  // namespace perceptops::attention_backward
