#pragma once

#include <cstdint>

#include "core/backend.h"
#include "perceptops/tensor.h"

namespace perceptops::pillar_scatter {

/// Pillars come in lists: one for each sample, or if they are packed, one for all.
struct Problem {
  std::int64_t batch;
  bool packed;
  std::int32_t pillars;  ///< In a list.
  std::int32_t channels;
  std::int32_t height;  ///< Times width, it fits an int32.
  std::int32_t width;
  DType dtype;

  const void* features;
  const std::int32_t* coords;
  const std::int32_t* count;  ///< Null if they are packed.
  void* output;
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::pillar_scatter
