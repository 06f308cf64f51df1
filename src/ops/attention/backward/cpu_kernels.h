#pragma once

#include "cpu/isa.h"
#include "ops/attention/backward/problem.h"
#include "ops/attention/cpu_levels.h"

namespace perceptops::attention_backward {

/// The floats that hold the value gradient of a plane, one head of one image, while it is summed.
inline std::int64_t plane_floats(const Problem& p) {
  return std::int64_t{p.pixels} * p.channels + cpu::kMaxLanes;
}

struct CpuKernels {
  /// Computes the three gradients of one of the N*M planes. `sums` has plane_floats().
  void (*differentiate)(const Problem& p, const attention::SampleLevels& levels, std::int64_t plane,
                        float* sums);
};

}  // namespace perceptops::attention_backward
