#pragma once

#include <cstdint>

#include "core/backend.h"
#include "core/scalar.h"

// Suppression has three parts that know little of each other. Selection (selection.h, and each device's
// kernels) decides which candidates meet, and in what order. A geometry (geometry.h) says whether one box
// removes another. An output form (output.h) lays out what is kept.
namespace perceptops::nms {

/// An input where it lies. Steps are in elements, and 0 along an axis that it lacks.
struct View {
  const void* data = nullptr;
  DType dtype = DType::kNone;
  std::int64_t image_step = 0;
  std::int64_t anchor_step = 0;
  std::int64_t column_step = 0;
  std::int64_t value_step = 0;  ///< Within a box.

  [[nodiscard]] PERCEPTOPS_SHARED bool present() const { return dtype != DType::kNone; }
};

/// Which candidates take part, and how many may stay. A cap of 0 is none.
struct Rules {
  float score_threshold = 0;  ///< -inf is none, also where `strict` is set.
  float iou_threshold = 0;
  std::int32_t max_output_boxes = 1;
  std::int32_t max_candidates = 0;
  std::int32_t max_per_class = 0;
  std::int32_t max_candidates_per_class = 0;  ///< Not with labels or max_candidates.
  std::int32_t background_class = -1;
  bool class_agnostic = false;
  bool sigmoid = false;
  bool best_class_only = false;
  bool strict = false;
  bool greedy = true;      ///< Otherwise a box that is not kept removes later ones too.
  bool nan_first = false;  ///< A NaN score is the best candidate, and not none.
};

/// The outputs, with max_output_boxes rows for each image. Any pointer may be null.
struct Form {
  std::int32_t box_width = 4;
  bool score_ends_row = false;        ///< A row of `boxes` has one more value, the score.
  DType class_type = DType::kInt32;   ///< Or a float type; kNone where there is no such output.
  DType index_type = DType::kInt32;   ///< Or int64.
  std::int32_t padding = 0;           ///< Of classes and indices. Boxes and scores are padded with zeros.
  std::int32_t index_class_step = 0;  ///< An index is the anchor plus this times the class.

  std::int32_t* count = nullptr;
  void* boxes = nullptr;   ///< Of the input boxes' type.
  void* scores = nullptr;  ///< Of the input scores' type.
  void* classes = nullptr;
  void* indices = nullptr;
};

struct Problem {
  Rules rules;
  std::int64_t batch = 0;
  std::int32_t anchor_count = 0;      ///< Times class_count, it fits an int32.
  std::int32_t class_count = 0;       ///< The scores' columns.
  std::int32_t images_per_boxes = 1;  ///< So many images in a row share their boxes.

  View boxes{};
  View scores{};
  View labels{};                     ///< Optional, int32, int64 or float32, where the scores have one column.
  View num_boxes{};                  ///< Optional, int32.
  const void* thresholds = nullptr;  ///< Optional: score and IoU, in place of the rules'.
  DType thresholds_type = DType::kFloat32;

  Form out{};
};

/// What a backend runs.
template <class Geometry>
struct Task {
  Problem p;
  Geometry geometry{};
};

}  // namespace perceptops::nms
