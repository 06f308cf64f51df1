#pragma once

#include "ops/attention/cpu_levels.h"

namespace perceptops::attention {

struct CpuKernels {
  /// Computes some of the N*Q*M rows of the output.
  void (*attend)(const Problem& p, const SampleLevels& levels, std::int64_t first_row, std::int64_t end_row);
};

}  // namespace perceptops::attention
