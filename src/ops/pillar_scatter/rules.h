#pragma once

#include "core/scalar.h"
#include "ops/pillar_scatter/problem.h"

// The arithmetic that the CPU and the GPU share.
namespace perceptops::pillar_scatter {

/// A pillar's place y * W + x on the map, or -1 if it is outside.
PERCEPTOPS_SHARED std::int32_t cell_of(const Problem& p, std::int64_t sample, std::int64_t pillar) {
  const std::int32_t* coords = p.coords + (sample * p.pillars + pillar) * 4;
  const std::int32_t y = load_fresh(coords + 2);
  const std::int32_t x = load_fresh(coords + 3);
  return y >= 0 && y < p.height && x >= 0 && x < p.width ? y * p.width + x : -1;
}

}  // namespace perceptops::pillar_scatter
