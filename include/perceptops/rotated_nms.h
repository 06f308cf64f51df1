#pragma once

#include <cstdint>

#include "perceptops/rotated_iou.h"

namespace perceptops {

/// Non-maximum suppression of rotated boxes, whose rows are those of RotatedIou. What is not said here is as
/// in Nms.
///
/// Inputs:  boxes [B,A,W], [B,A,1,W] or [B,A,C,W]; scores [B,A,C] or [B,A,C,1]; optional num_boxes int32 [B],
///          past which no row is read; optional labels [B,A], where C is 1: int32, int64, or float32 as
///          DecodeBoxes3D writes them. All are strided.
/// Outputs: count int32 [B,1]; boxes [B,K,W], the kept rows whole; scores [B,K]; classes int32 [B,K];
///          optional indices int32 [B,K].
///          Rows past the count are zero.
struct RotatedNms {
  float score_threshold = 0.25F;
  float iou_threshold = 0.45F;
  std::int32_t max_output_boxes = 100;
  std::int32_t max_candidates = 0;
  std::int32_t max_per_class = 0;
  std::int32_t background_class = -1;
  bool class_agnostic = false;
  bool best_class_only = false;
  bool sigmoid = false;
  bool strict = false;
  bool greedy = true;  ///< Otherwise any earlier candidate removes a box, whether it is kept or not.
  Overlap overlap = Overlap::kIou;
};

}  // namespace perceptops
