#pragma once

#include <cstdint>

#include "core/backend.h"

namespace perceptops::decode_boxes {

/// The anchors travel as kernel arguments, which hold 4 KB.
inline constexpr int kMaxClasses = 64;
inline constexpr int kBoxValues = 9;

struct Anchor {
  float length, width, height, angle;
};

struct Problem {
  std::int64_t batch;
  std::int32_t height;
  std::int32_t width;
  std::int32_t class_count;
  std::int32_t rows;  ///< H * W * A, the anchors of one sample.

  float x_first, x_step, y_first, y_step;  ///< Where the cells stand.
  float min_logit;  ///< The lowest whose score reaches the threshold; NaN if none does.
  float dir_offset;
  float dir_limit_offset;
  float dir_period;
  Anchor anchors[2 * kMaxClasses];    // NOLINT(*-avoid-c-arrays): read on the GPU
  float bottom_heights[kMaxClasses];  // NOLINT(*-avoid-c-arrays)

  const float* logits;
  const float* deltas;
  const float* directions;
  float* boxes;
  std::int32_t* count;
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::decode_boxes
