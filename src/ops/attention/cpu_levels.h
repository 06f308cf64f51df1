#pragma once

#include <cstdint>
#include <vector>

#include "ops/attention/problem.h"

namespace perceptops::attention {

/// The level of each of a row's samples, followed by empty levels up to a whole vector.
struct SampleLevels {
  /// The CPU can read the level table before it starts, so it rejects a level that does not fit.
  explicit SampleLevels(const Sampling& p);

  std::int64_t samples;
  std::vector<std::int32_t> heights, widths, starts;
  std::vector<float> points;  ///< How many the level has.
};

/// A rough time on one thread, for cpu::Team.
std::int64_t forward_nanoseconds(const Sampling& p);

}  // namespace perceptops::attention
