#pragma once

#include <cmath>

#include "ops/attention/rules.h"

namespace perceptops::attention {

/// The threads that share a row: on a GPU, so many neighbouring lanes, a power of two; on a CPU, one.
struct RowLanes {
  int count = 1;
  int member = 0;

  [[nodiscard]] PERCEPTOPS_SHARED float sum(float value) const {
    for (int gap = 1; gap < count; gap *= 2) value += across(gap, value);
    return value;
  }
  [[nodiscard]] PERCEPTOPS_SHARED float largest(float value) const {
    for (int gap = 1; gap < count; gap *= 2) value = fmaxf(value, across(gap, value));
    return value;
  }

 private:
  [[nodiscard]] PERCEPTOPS_SHARED float across([[maybe_unused]] int gap, float value) const {
#ifdef __CUDA_ARCH__
    return __shfl_xor_sync(~0U >> (32 - count) << (threadIdx.x % 32 - member), value, gap);
#else
    return count == 1 ? value : NAN;
#endif
  }
};

/// The softmax of one row's logits, for code that is not the fastest path.
class Softmax {
 public:
  Softmax() = default;
  PERCEPTOPS_SHARED Softmax(const Sampling& p, std::int64_t row, RowLanes lanes) {
    const std::int64_t first = row * p.samples;
    for (int i = lanes.member; i < p.samples; i += lanes.count)
      largest_ = fmaxf(largest_, load_float(p.weights, p.weight_type, first + i));
    largest_ = lanes.largest(largest_);
    for (int i = lanes.member; i < p.samples; i += lanes.count)
      total_ += expf(load_float(p.weights, p.weight_type, first + i) - largest_);
    total_ = lanes.sum(total_);
  }

  [[nodiscard]] PERCEPTOPS_SHARED float weight(float logit) const { return expf(logit - largest_) / total_; }

 private:
  float largest_ = -INFINITY;
  float total_ = 0;
};

}  // namespace perceptops::attention
