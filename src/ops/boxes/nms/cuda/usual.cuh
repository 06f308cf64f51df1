#pragma once

#include "ops/boxes/nms/upright.h"

// Most calls use none of the options below. A kernel that is told so is compiled without their branches and
// loads.
namespace perceptops::nms {

/// The type of a usual call's boxes and scores, or kNone for any other call.
inline DType usual_type(const Task<Upright>& task) {
  const auto& [p, upright] = task;
  const bool is_usual = p.boxes.dtype == p.scores.dtype && p.scores.dtype != DType::kBFloat16 &&
                        p.images_per_boxes == 1 && !p.labels.present() && !p.num_boxes.present() &&
                        !p.rules.nan_first && p.out.box_width == 4 && !p.out.score_ends_row &&
                        p.out.class_type == DType::kInt32 && p.out.index_type == DType::kInt32 &&
                        p.out.index_class_step == 0 && upright.sorts_corners && !upright.clips &&
                        upright.side_margin == 0 && upright.shared_margin == 0;
  return is_usual ? p.scores.dtype : DType::kNone;
}

/// The same task, with what usual_type() has found as constants.
template <DType kType>
__device__ Task<Upright> as_usual(Task<Upright> task) {
  auto& [p, upright] = task;
  p.boxes.dtype = p.scores.dtype = kType;
  p.images_per_boxes = 1;
  p.labels.dtype = p.num_boxes.dtype = DType::kNone;
  p.rules.nan_first = p.out.score_ends_row = upright.clips = false;
  p.out.box_width = 4;
  p.out.class_type = p.out.index_type = DType::kInt32;
  p.out.index_class_step = 0;
  upright.sorts_corners = true;
  upright.side_margin = upright.shared_margin = -0.0F;  // only adding this zero can be left out
  return task;
}

}  // namespace perceptops::nms
