#pragma once

#include "ops/boxes/nms/rotated.h"

namespace perceptops::rotated_nms {

/// Rotated boxes in float64; see nms/geometry.h. Two near boxes get the verdict of float32.
struct WideRotated {
  struct Shape {
    rotated::Box rounded;
    std::int64_t start;  ///< Of its row, which is read again for a pair with a far box.
  };

  static constexpr int kLargestBlock = Rotated::kLargestBlock;

  Rotated plain;
  nms::View boxes;
  std::int32_t width;

  static bool is_needed(const Task& task) { return task.p.boxes.dtype == DType::kFloat64; }
  static WideRotated of(const Task& task) { return {task.geometry, task.p.boxes, task.p.out.box_width}; }

  [[nodiscard]] PERCEPTOPS_SHARED Shape shape(const nms::Problem& p, const nms::Candidate& candidate,
                                              float iou) const {
    const std::int64_t start = nms::box_offset(p, candidate);
    return {rotated::rounded_box(row_at(start), plain.overlap, iou), start};
  }

  [[nodiscard]] PERCEPTOPS_SHARED static nms::Box hull(const Shape& shape) {
    return Rotated::hull(shape.rounded);
  }

  /// The hull of a far box has grown, so the other's size has no upper bound.
  [[nodiscard]] PERCEPTOPS_SHARED nms::Reach reach(const Shape& shape, float iou) const {
    const nms::Reach usual = plain.reach(shape.rounded, iou);
    return {.core = usual.core, .least_extent = usual.least_extent, .least_shared = usual.least_shared};
  }

  [[nodiscard]] PERCEPTOPS_SHARED bool removes(const Shape& earlier, const Shape& later, float iou) const {
    if (!rotated::either_is_far(earlier.rounded, later.rounded))
      return plain.removes(earlier.rounded, later.rounded, iou);
    const float measured =
        rotated::measure_in_double(plain.overlap, row_at(earlier.start), row_at(later.start));
    return measured > 0 && measured >= iou;
  }

  PERCEPTOPS_SHARED void write_box(const nms::Problem& p, const nms::Candidate& candidate,
                                   std::int64_t at) const {
    const double* from = static_cast<const double*>(boxes.data) + nms::box_offset(p, candidate);
    for (std::int32_t i = 0; i < width; ++i)
      static_cast<double*>(p.out.boxes)[at + i] = from[i * boxes.value_step];
  }

 private:
  [[nodiscard]] PERCEPTOPS_SHARED rotated::WideRow row_at(std::int64_t start) const {
    return rotated::load_row(static_cast<const double*>(boxes.data) + start, boxes.value_step, width,
                             plain.overlap);
  }
};

}  // namespace perceptops::rotated_nms
