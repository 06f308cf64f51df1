#pragma once

#include <cmath>
#include <cstdint>

#include "core/ordered_key.h"

namespace perceptops::cuda {

/// A guess at a floor for selection: the `order`-th best of one sample from every `stride` elements.
/// Samples are ranks, so ties and crowded values do not skew it. A bad guess costs time, never the result.
struct SamplePlan {
  unsigned stride;
  unsigned samples;
  unsigned order;

  /// A floor that at least `wanted` elements reach, in all but about one row in 100,000.
  __host__ __device__ static SamplePlan for_at_least(unsigned wanted, unsigned count, unsigned stride) {
    const float expected = static_cast<float>(wanted) / static_cast<float>(stride);
    return {stride, count / stride, static_cast<unsigned>(expected + 4.3F * sqrtf(expected)) + 4};
  }

  /// The best of every `step`-th sample from `first` on, or 0 if there is none. Over disjoint groups, the
  /// n-th best of these is at most the n-th best sample, so the floor errs on the safe side.
  template <class Source>
  __device__ Rank best_sample(const Source& source, unsigned first, unsigned step) const {
    constexpr int kInFlight = 4;
    if (first >= samples) return 0;
    Rank best = source.at(position(first));
#pragma unroll 1
    for (unsigned i = first + step; i < samples; i += kInFlight * step) {
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        best = max(best, source.at(position(i + j * step < samples ? i + j * step : i)));
    }
    return best;
  }

  /// The offset looks random, so that no period in the data lines up with the stride.
  [[nodiscard]] __device__ unsigned position(unsigned i) const {
    unsigned noise = (i + 1) * 0x9E3779B1U;
    noise = (noise ^ noise >> 15) * 0x85EBCA77U;
    return i * stride + __umulhi(noise, stride);
  }
};

}  // namespace perceptops::cuda
