#include "ops/boxes/nms/op_parts.h"

#include <limits>

#include "ops/boxes/nms/selection.h"

namespace perceptops::nms {
namespace {

/// 0 along an axis of one, which serves every index.
std::int64_t step_along(const Input& tensor, const Shape& strides, int axis, int axes) {
  return axis < axes && tensor.shape[axis] != 1 ? strides[axis] : 0;
}

View view_of_axes(const Input& tensor, int axes) {
  if (!tensor.present()) return {};
  const Shape strides = strides_of(tensor);
  return {.data = tensor.data,
          .dtype = tensor.dtype,
          .image_step = step_along(tensor, strides, 0, axes),
          .anchor_step = step_along(tensor, strides, 1, axes),
          .column_step = step_along(tensor, strides, 2, axes),
          .value_step = strides[strides.rank() - 1]};
}

}  // namespace

void check_thresholds(float score_threshold, float iou_threshold) {
  if (is_nan(score_threshold)) reject("score_threshold", "a number", score_threshold);
  if (!(iou_threshold >= 0)) reject("iou_threshold", "at least 0", iou_threshold);
}

float strict_threshold(DType dtype, float threshold) {
  const float nearest = round_to(dtype, threshold);
  return nearest > threshold ? -next_above(dtype, -nearest) : nearest;
}

void check_rules(const Rules& rules) {
  if (!(rules.score_threshold >= 0) && rules.score_threshold != -std::numeric_limits<float>::infinity()) {
    reject("score_threshold", "at least 0", rules.score_threshold);
  }
  check_thresholds(rules.score_threshold, rules.iou_threshold);
  expect_between("max_output_boxes", rules.max_output_boxes, 1, kMaxOutputBoxes);
  expect_between("max_candidates", rules.max_candidates, 0, kMaxIndexed);
  expect_between("max_per_class", rules.max_per_class, 0, kMaxIndexed);
  expect_between("background_class", rules.background_class, -1, kMaxIndexed);
}

void expect_scores(const Argument& scores) {
  if (scores.rank() != 4 || !scores[3].may_equal(1)) scores.expect_rank(3, "[B,A,C] or [B,A,C,1]");
  scores.expect_at_most(scores[0], kMaxIndexed, "B");
  for (const Dim& size : {scores[1], scores[2], scores[1] * scores[2]}) {
    scores.expect_at_most(size, kMaxIndexed, "A*C");
  }
}

void expect_boxes(const Argument& boxes, const Argument& scores, const Dim& width) {
  if (boxes.rank() != 4) {
    boxes.expect_shape({scores[0], scores[1], width}, text("[B,A,", width, "]"));
  } else if (!boxes.may_have_shape({scores[0], scores[1], 1, width})) {
    boxes.expect_shape({scores[0], scores[1], scores[2], width},
                       text("[B,A,1,", width, "] or [B,A,C,", width, "]"));
  }
}

void expect_labels(const Argument& labels, const Argument& scores) {
  if (!labels.present) return;
  if (!scores[2].may_equal(1)) scores.reject_shape("one column, as labels give the classes");
  labels.expect_shape({scores[0], scores[1]}, "[B,A]");
}

Port thresholds_port() {
  return {.name = "thresholds",
          .types = {DType::kFloat32},
          .presence = Presence::kOptional,
          .replaces = {"score_threshold", "iou_threshold"}};
}

View view_of(const Input& tensor) { return view_of_axes(tensor, tensor.shape.rank()); }

View view_of_boxes(const Input& boxes) { return view_of_axes(boxes, boxes.shape.rank() - 1); }

Problem problem_of(const Rules& rules, const Input& boxes, const Input& scores) {
  return {.rules = rules,
          .batch = scores.shape[0],
          .anchor_count = static_cast<std::int32_t>(scores.shape[1]),
          .class_count = static_cast<std::int32_t>(scores.shape[2]),
          .boxes = view_of_boxes(boxes),
          .scores = view_of(scores)};
}

Form detections_form(std::span<const Output> out, std::int64_t box_width) {
  return {.box_width = static_cast<std::int32_t>(box_width),
          .count = static_cast<std::int32_t*>(out[0].data),
          .boxes = out[1].data,
          .scores = out[2].data,
          .classes = out[3].data,
          .indices = out.size() > 4 ? out[4].data : nullptr};
}

std::vector<Port> detections_ports(int boxes_input, int scores_input) {
  return {{.name = "count", .types = {DType::kInt32}},
          {.name = "boxes", .like = boxes_input},
          {.name = "scores", .like = scores_input},
          {.name = "classes", .types = {DType::kInt32}},
          {.name = "indices", .types = {DType::kInt32}, .presence = Presence::kOptional}};
}

std::vector<SymbolicShape> detections_shapes(const Dim& batch, const Dim& kept, const Dim& box_width) {
  return {{batch, 1}, {batch, kept, box_width}, {batch, kept}, {batch, kept}, {batch, kept}};
}

}  // namespace perceptops::nms
