#pragma once

#include <limits>

#include "ops/boxes/float64.h"
#include "ops/boxes/nms/geometry.h"

// Writes the rows of a Form.
namespace perceptops::nms {

PERCEPTOPS_SHARED std::int64_t output_row(const Problem& p, std::int64_t image, std::int64_t slot) {
  return image * p.rules.max_output_boxes + slot;
}

PERCEPTOPS_SHARED std::int64_t box_start(const Form& out, std::int64_t row) {
  return row * (out.box_width + static_cast<int>(out.score_ends_row));
}

/// A label as the classes show it: the nearest int32.
PERCEPTOPS_SHARED std::int32_t shown_label(std::int64_t label) {
  const auto narrow = static_cast<std::int32_t>(label);
  if (narrow == label) return narrow;
  return label < 0 ? std::numeric_limits<std::int32_t>::min() : std::numeric_limits<std::int32_t>::max();
}

/// `box` is from read_box().
template <class Geometry, class Read>
PERCEPTOPS_SHARED void write_detection(const Task<Geometry>& task, std::int64_t slot,
                                       const Candidate& candidate, const Read& box, float raw_score,
                                       std::int32_t label) {
  const Problem& p = task.p;
  const Form& out = p.out;
  const std::int64_t row = output_row(p, candidate.image, slot);
  const float score = p.rules.sigmoid ? shared_sigmoid(raw_score) : raw_score;
  if (out.boxes != nullptr) write_box(task, box, box_start(out, row));
  if (out.score_ends_row) [[unlikely]] {
    store_float(out.boxes, p.boxes.dtype, box_start(out, row) + out.box_width, score);
  }
  if (out.scores != nullptr) store_float(out.scores, p.scores.dtype, row, score);
  if (out.class_type == DType::kInt32) [[likely]] {
    static_cast<std::int32_t*>(out.classes)[row] = label;
  } else if (out.class_type != DType::kNone) {
    store_float(out.classes, out.class_type, row, static_cast<float>(label));
  }
  if (out.indices == nullptr) return;
  const std::int32_t index = candidate.anchor + candidate.column * out.index_class_step;
  if (out.index_type == DType::kInt32) {
    static_cast<std::int32_t*>(out.indices)[row] = index;
  } else {
    static_cast<std::int64_t*>(out.indices)[row] = index;
  }
}

/// Sets every `step`-th element from `first` on to a small whole number.
PERCEPTOPS_SHARED void fill(void* data, DType dtype, std::int64_t first, std::int64_t end, std::int32_t step,
                            std::int32_t value) {
  if (data == nullptr) return;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (std::int64_t i = first; i < end; i += step) {
    if (dtype == DType::kInt32) {
      static_cast<std::int32_t*>(data)[i] = value;
    } else if (dtype == DType::kInt64) {
      static_cast<std::int64_t*>(data)[i] = value;
    } else {
      store_double(data, dtype, i, value);
    }
  }
}

PERCEPTOPS_SHARED void write_count(const Problem& p, std::int64_t image, std::int32_t count) {
  if (p.out.count != nullptr) p.out.count[image] = count;
}

/// Pads an image's rows from `count` on. The caller is number `thread` of `threads` that share the job.
PERCEPTOPS_SHARED void write_padding(const Problem& p, std::int64_t image, std::int32_t count,
                                     std::int32_t thread = 0, std::int32_t threads = 1) {
  const Form out = p.out;
  const std::int64_t first = output_row(p, image, count);
  const std::int64_t end = output_row(p, image + 1, 0);
  fill(out.boxes, p.boxes.dtype, box_start(out, first) + thread, box_start(out, end), threads, 0);
  fill(out.scores, p.scores.dtype, first + thread, end, threads, 0);
  fill(out.classes, out.class_type, first + thread, end, threads, out.padding);
  fill(out.indices, out.index_type, first + thread, end, threads, out.padding);
}

}  // namespace perceptops::nms
