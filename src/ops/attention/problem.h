#pragma once

#include <array>
#include <cstdint>

#include "core/backend.h"
#include "perceptops/tensor.h"

namespace perceptops::attention {

/// Kernels take a list of points for each level as an argument, so it has a fixed size.
inline constexpr int kMaxUnevenLevels = 16;

/// What turns offsets into locations.
struct References {
  const void* points;
  DType type;
  std::int32_t levels;  ///< L or 1.
  bool boxes;           ///< A centre and a size, and not a point.
  float offset_scale;
};

/// The inputs, which the gradient reads too. A row is one head of one query, and has `samples` samples.
struct Sampling {
  std::int64_t batch;
  std::int32_t pixels;  ///< S.
  std::int32_t heads;
  std::int32_t channels;
  std::int32_t queries;
  std::int32_t levels;
  std::int32_t samples;  ///< T, or L*P.
  std::int32_t points;   ///< Of each level, unless `uneven`.
  DType value_type;
  DType shape_type;
  DType start_type;
  DType location_type;
  DType weight_type;

  const void* value;
  const void* spatial_shapes;
  const void* level_start_index;
  const void* locations;
  const void* weights;

  bool fused = false;  ///< `locations` are offsets from `references`, and `weights` are logits.
  bool discrete = false;
  bool uneven = false;
  References references{};
  std::array<std::int32_t, kMaxUnevenLevels + 1> first_samples{};  ///< Of each level, if `uneven`.
};

struct Problem : Sampling {
  void* output;
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::attention
