#pragma once

#include <cstdint>

#include "perceptops/run.h"

namespace perceptops {

enum class BoxFormat : std::uint8_t { kCorners, kCenter };

/// Greedy non-maximum suppression. Candidates are ordered by score, then by anchor * C + class.
///
/// Inputs:  boxes [B,A,4], [B,A,1,4] or [B,A,C,4]; scores [B,A,C] or [B,A,C,1]; optional anchors
///          [1 or B,A,4]; optional thresholds float32 [2] (score, IoU), which replace the two attributes;
///          optional labels int32 or int64 [B,A], each box's class where the scores have one column.
///          Scores have any floating-point type; boxes and anchors have that type, float32 or float64.
///          All but the thresholds are strided, so boxes and scores may be views of one head.
/// Outputs: count int32 [B,1]; boxes [B,K,4] as corners; scores [B,K]; classes int32 [B,K]; optional
///          indices int32 [B,K], each detection's anchor. Rows past the count are zero.
struct Nms {
  float score_threshold = 0.25F;        ///< A candidate's score is >= this, rounded to the scores' type.
                                        ///< Minus infinity is no threshold.
  float iou_threshold = 0.45F;          ///< A kept box removes later ones that it overlaps with IoU >= this.
  std::int32_t max_output_boxes = 100;  ///< K.
  std::int32_t max_candidates = 0;      ///< Only this many best candidates of an image take part; 0 for all.
  std::int32_t background_class = -1;   ///< Never a candidate; -1 for none.
  bool class_agnostic = false;          ///< Boxes of different classes remove each other too.
  bool sigmoid = false;                 ///< Scores are logits.
  BoxFormat box_format = BoxFormat::kCorners;
  bool best_class_only = false;    ///< An anchor offers only its best class that is not the background.
  std::int32_t max_per_class = 0;  ///< A class keeps at most this many; 0 for no limit.
  bool strict = false;             ///< Both thresholds compare with >.
};

}  // namespace perceptops
