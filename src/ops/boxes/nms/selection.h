#pragma once

#include "core/shared_math.h"
#include "ops/boxes/nms/problem.h"

// What the CPU and the GPU share about candidates. Their order is by score, then by position, which is
// anchor * C + column however the scores lie in memory.
namespace perceptops::nms {

/// Both are compared with `>=`, and may be NaN. A strict one has become the next number up.
struct Thresholds {
  float score;  ///< For raw scores. It is a value of their type.
  float iou;
};

/// The least value of a floating-point type above one of its values; NaN if there is none.
PERCEPTOPS_SHARED float next_above(DType dtype, float value) {
  if (is_nan(value)) return value;
  const auto stepped = [value](std::uint32_t bits) { return value == 0 ? 1 : bits + (value > 0 ? 1 : ~0U); };
  if (dtype == DType::kFloat32) return float_from_bits(stepped(bits_of(value)));
  if (dtype == DType::kBFloat16) return float_from_bits(stepped(bits_of(value) >> 16) << 16);
  return to_float(Float16{static_cast<std::uint16_t>(stepped(from_float<Float16>(value).bits))});
}

/// Call it where p.thresholds can be read.
PERCEPTOPS_SHARED Thresholds thresholds_of(const Problem& p) {
  const bool are_given = p.thresholds != nullptr;
  float score = are_given ? load_float(p.thresholds, p.thresholds_type, 0) : p.rules.score_threshold;
  const float iou = are_given ? load_float(p.thresholds, p.thresholds_type, 1) : p.rules.iou_threshold;
  const bool any_score = bits_of(score) == (kSignBit | kInfinityBits);
  if (p.rules.sigmoid) score = shared_log(score < 0 ? 0 : score / (1 - score));
  score = round_to(p.scores.dtype, score);
  if (!p.rules.strict) return {score, iou};
  return {any_score ? score : next_above(p.scores.dtype, score), next_above(DType::kFloat32, iou)};
}

PERCEPTOPS_SHARED std::int64_t scores_per_image(const Problem& p) {
  return std::int64_t{p.anchor_count} * p.class_count;
}

PERCEPTOPS_SHARED bool picks_best_class(const Problem& p) {
  return p.rules.best_class_only && p.class_count > 1;
}

/// The column of the scores that is the background, or -1.
PERCEPTOPS_SHARED std::int32_t background_column(const Problem& p) {
  return p.labels.present() || p.rules.background_class >= p.class_count ? -1 : p.rules.background_class;
}

/// The most candidates that an image's scores can offer.
PERCEPTOPS_SHARED std::int64_t most_offered(const Problem& p) {
  return picks_best_class(p) ? p.anchor_count : scores_per_image(p);
}

/// The most of them that can take part.
PERCEPTOPS_SHARED std::int64_t most_candidates(const Problem& p) {
  const std::int64_t most = most_offered(p);
  return p.rules.max_candidates > 0 && p.rules.max_candidates < most ? p.rules.max_candidates : most;
}

/// The most boxes of an image that can remove later ones.
PERCEPTOPS_SHARED std::int64_t most_blockers(const Problem& p) {
  const std::int64_t most = most_candidates(p);
  return p.rules.greedy && p.rules.max_output_boxes < most ? p.rules.max_output_boxes : most;
}

/// How an image's scores lie in memory.
enum class Layout : std::uint8_t {
  kDense,     ///< Side by side in the order of their positions.
  kByAnchor,  ///< An anchor's side by side, as in a head [A,4+C].
  kByClass,   ///< A class's side by side, as in a head [4+C,A].
  kScattered,
};

inline Layout layout_of(const Problem& p) {
  constexpr std::int32_t kShortestLine = 16;  // the widest vector of floats that a CPU has
  const View& scores = p.scores;
  const bool whole_anchors = p.class_count <= 1 || scores.column_step == 1;
  if (whole_anchors && (p.anchor_count <= 1 || scores.anchor_step == p.class_count)) return Layout::kDense;
  if (whole_anchors && p.class_count >= kShortestLine) return Layout::kByAnchor;
  return scores.anchor_step == 1 && p.anchor_count >= kShortestLine ? Layout::kByClass : Layout::kScattered;
}

/// How many candidates fill every class up to max_candidates_per_class.
PERCEPTOPS_SHARED std::int64_t room_in_classes(const Problem& p) {
  return std::int64_t{p.rules.max_candidates_per_class} * (p.class_count - (background_column(p) >= 0));
}

/// The image's anchors that take part.
PERCEPTOPS_SHARED std::int32_t anchors_of(const Problem& p, std::int64_t image) {
  if (!p.num_boxes.present()) return p.anchor_count;
  const auto* counts = static_cast<const std::int32_t*>(p.num_boxes.data);
  return clamp_count(counts[image * p.num_boxes.image_step], p.anchor_count);
}

struct Candidate {
  std::int64_t image;
  std::int32_t anchor;
  std::int32_t column;
};

PERCEPTOPS_SHARED std::int64_t offset_in(const View& view, const Candidate& candidate) {
  return candidate.image * view.image_step + candidate.anchor * view.anchor_step +
         candidate.column * view.column_step;
}

PERCEPTOPS_SHARED float score_of(const Problem& p, const Candidate& candidate) {
  return load_float(p.scores.data, p.scores.dtype, offset_in(p.scores, candidate));
}

/// A float is cut to the nearest int32 towards zero, and NaN is 0.
PERCEPTOPS_SHARED std::int64_t label_of(const Problem& p, const Candidate& candidate) {
  if (!p.labels.present()) [[likely]] {
    return candidate.column;
  }
  const std::int64_t at = offset_in(p.labels, candidate);
  if (p.labels.dtype == DType::kInt64) return static_cast<const std::int64_t*>(p.labels.data)[at];
  if (p.labels.dtype == DType::kInt32) return static_cast<const std::int32_t*>(p.labels.data)[at];
  const float label = static_cast<const float*>(p.labels.data)[at];
  if (label >= 0x1p31F) return 0x7FFFFFFF;
  if (is_nan(label)) return 0;
  return static_cast<std::int32_t>(label > -0x1p31F ? label : -0x1p31F);
}

PERCEPTOPS_SHARED bool is_background(const Problem& p, const Candidate& candidate) {
  return p.rules.background_class >= 0 && label_of(p, candidate) == p.rules.background_class;
}

/// Where the candidate's box starts in p.boxes. Its values follow at p.boxes.value_step.
PERCEPTOPS_SHARED std::int64_t box_offset(const Problem& p, Candidate candidate) {
  if (p.images_per_boxes > 1) [[unlikely]] {
    candidate.image = static_cast<std::int32_t>(candidate.image) / p.images_per_boxes;
  }
  return offset_in(p.boxes, candidate);
}

}  // namespace perceptops::nms
