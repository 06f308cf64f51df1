#pragma once

#include <cmath>

#include "core/shared_math.h"
#include "ops/boxes/decode/problem.h"

// The arithmetic that the CPU and the GPU share.
namespace perceptops::decode_boxes {

/// Whether an anchor becomes a box. One NaN among its logits drops it.
PERCEPTOPS_SHARED bool passes(const Problem& p, std::int64_t sample, std::int32_t row) {
  const float* logits = p.logits + (sample * p.rows + row) * p.class_count;
  bool reached = false;
  bool spoiled = false;
  for (std::int32_t label = 0; label < p.class_count; ++label) {
    reached |= logits[label] >= p.min_logit;
    spoiled |= is_nan(logits[label]);
  }
  return reached && !spoiled;
}

/// Writes the kBoxValues of an anchor that passes.
PERCEPTOPS_SHARED void decode_row(const Problem& p, std::int64_t sample, std::int32_t row, float* box) {
  const std::int64_t index = sample * p.rows + row;
  const float* logits = p.logits + index * p.class_count;
  float delta[7];  // NOLINT(*-avoid-c-arrays): used on the GPU
  for (int i = 0; i < 7; ++i) delta[i] = load_fresh(p.deltas + index * 7 + i);
  const float* directions = p.directions + index * 2;
  const float flip = load_fresh(directions) <= load_fresh(directions + 1) ? 1 : 0;
  std::int32_t best = 0;
  float best_logit = load_fresh(logits);
  for (std::int32_t label = 1; label < p.class_count; ++label) {
    const float logit = load_fresh(logits + label);
    best = logit > best_logit ? label : best;
    best_logit = logit > best_logit ? logit : best_logit;
  }
  const float score = shared_sigmoid(best_logit);

  const std::int32_t cell = row / (2 * p.class_count);
  const std::int32_t slot = row % (2 * p.class_count);
  const std::int32_t y = cell / p.width;
  const std::int32_t x = cell % p.width;
  const Anchor anchor = p.anchors[slot];
  const float diagonal = sqrtf(anchor.length * anchor.length + anchor.width * anchor.width);
  const float turn = delta[6] + anchor.angle - p.dir_offset;
  box[0] = p.x_first + static_cast<float>(x) * p.x_step + delta[0] * diagonal;
  box[1] = p.y_first + static_cast<float>(y) * p.y_step + delta[1] * diagonal;
  box[2] = p.bottom_heights[slot / 2] + anchor.height * (0.5F + delta[2]);
  box[3] = anchor.length * shared_exp(delta[3]);
  box[4] = anchor.width * shared_exp(delta[4]);
  box[5] = anchor.height * shared_exp(delta[5]);
  box[6] = turn - p.dir_period * (floorf(turn / p.dir_period + p.dir_limit_offset) - flip) + p.dir_offset;
  box[7] = static_cast<float>(best);
  box[8] = score;
}

}  // namespace perceptops::decode_boxes
