#pragma once

#include "core/description.h"
#include "ops/boxes/nms/problem.h"

// What the descriptions of the suppression operators and nodes have in common.
namespace perceptops::nms {

inline constexpr std::int64_t kMaxOutputBoxes = 1 << 24;

/// Rejects bad rules, by the names of their members.
void check_rules(const Rules& rules);

/// Rejects a NaN score threshold, and an IoU threshold that is not at least 0.
void check_thresholds(float score_threshold, float iou_threshold);

/// What `>` must compare scores of this type with, to pass just those above the threshold as it is given.
float strict_threshold(DType dtype, float threshold);

/// Rejects scores that are not [B,A,C] or [B,A,C,1], or too many.
void expect_scores(const Argument& scores);

/// Rejects boxes that are not [B,A,W], [B,A,1,W] or [B,A,C,W].
void expect_boxes(const Argument& boxes, const Argument& scores, const Dim& width);

/// Rejects labels that are not [B,A], or that come with several columns of scores. They may be left out.
void expect_labels(const Argument& labels, const Argument& scores);

/// The optional input that replaces the attributes score_threshold and iou_threshold.
Port thresholds_port();

/// Of a tensor whose first axes are image, anchor and column, as far as it has them. It may be left out.
View view_of(const Input& tensor);

/// The same where the last axis holds a box.
View view_of_boxes(const Input& boxes);

/// With sizes, boxes and scores filled in.
Problem problem_of(const Rules& rules, const Input& boxes, const Input& scores);

/// The outputs count, boxes, scores, classes and indices, in that order. The last may be left out.
Form detections_form(std::span<const Output> out, std::int64_t box_width);
std::vector<Port> detections_ports(int boxes_input, int scores_input);
std::vector<SymbolicShape> detections_shapes(const Dim& batch, const Dim& kept, const Dim& box_width);

}  // namespace perceptops::nms
