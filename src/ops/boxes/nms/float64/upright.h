#pragma once

#include "ops/boxes/nms/upright.h"

namespace perceptops::nms {

/// Upright boxes or anchors in float64; see geometry.h. Two near boxes get the verdict of float32.
struct WideUpright {
  struct Corners {
    double x1, y1, x2, y2;
  };

  struct Shape {
    Corners corners;  ///< Sorted. Those of a near box are rounded.
    bool far;
  };

  static constexpr int kLargestBlock = 512;

  Upright plain;

  static bool is_needed(const Task<Upright>& task) {
    return task.p.boxes.dtype == DType::kFloat64 || task.geometry.anchors.dtype == DType::kFloat64;
  }

  static WideUpright of(const Task<Upright>& task) { return {task.geometry}; }

  [[nodiscard]] PERCEPTOPS_SHARED Shape shape(const Problem& p, const Candidate& candidate,
                                              float /*iou*/) const {
    const auto [exact, rounded, moved] = decode_twice(p, candidate);
    const Corners box = plain.sorts_corners ? sorted_corners(exact) : exact;
    const double width = box.x2 - box.x1;
    const double height = box.y2 - box.y1;
    if (!(width > 0 && height > 0)) return {widened(nowhere()), false};
    const bool has_usual_area = width * height > 1e-30 && width * height < 1e30;
    if (has_usual_area && moved <= kMostRounding * std::fmin(width, height))
      return {widened(plain.shape_of(rounded)), false};
    return {box, true};
  }

  /// Rounding keeps the order of numbers, so the hulls of boxes that overlap still touch.
  [[nodiscard]] PERCEPTOPS_SHARED static Box hull(const Shape& shape) { return narrowed_box(shape.corners); }

  /// The usual reach leaves a hundredth to spare, which covers the hulls' rounding where that is fine enough.
  [[nodiscard]] PERCEPTOPS_SHARED Reach reach(const Shape& shape, float iou) const {
    const Box box = hull(shape);
    const float step =
        0x1p-23F * (std::fabs(box.x1) + std::fabs(box.x2) + std::fabs(box.y1) + std::fabs(box.y2));
    const bool is_fine = step < 3e-4F * std::fmin(iou, 1.0F) * std::fmin(box.x2 - box.x1, box.y2 - box.y1);
    return is_fine ? plain.reach(box, iou) : Reach{box};
  }

  [[nodiscard]] PERCEPTOPS_SHARED bool removes(const Shape& earlier, const Shape& later, float iou) const {
    if (!earlier.far && !later.far) return plain.removes(hull(earlier), hull(later), iou);
    const Corners& a = earlier.corners;
    const Corners& b = later.corners;
    const double width = (a.x2 < b.x2 ? a.x2 : b.x2) - (a.x1 > b.x1 ? a.x1 : b.x1);
    const double height = (a.y2 < b.y2 ? a.y2 : b.y2) - (a.y1 > b.y1 ? a.y1 : b.y1);
    const double shared = width * height;
    const double covered = (a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - shared;
    return width > 0 && height > 0 && static_cast<float>(shared / covered) >= iou;
  }

  /// Corners that are given are copied. Those that are computed come from float32 near the origin.
  PERCEPTOPS_SHARED void write_box(const Problem& p, const Candidate& candidate, std::int64_t at) const {
    auto [box, rounded, moved] = decode_twice(p, candidate);
    const bool is_computed = plain.format == BoxFormat::kCenter || plain.anchors.present();
    const double size = std::fmax(std::fabs(box.x2 - box.x1), std::fabs(box.y2 - box.y1));
    if (is_computed && moved <= kMostRounding * std::fmin(size, kLargeSize)) box = widened(rounded);
    store_double(p.out.boxes, p.boxes.dtype, at, box.x1);
    store_double(p.out.boxes, p.boxes.dtype, at + 1, box.y1);
    store_double(p.out.boxes, p.boxes.dtype, at + 2, box.x2);
    store_double(p.out.boxes, p.boxes.dtype, at + 3, box.y2);
  }

 private:
  /// However large a box is, a corner is not moved by more than this size allows.
  static constexpr double kLargeSize = 100;

  struct Decoded {
    Corners exact;
    Box rounded;   ///< From the rounded inputs, in float32.
    double moved;  ///< How far their corners lie apart, or NaN.
  };

  PERCEPTOPS_SHARED static Corners widened(const Box& box) { return {box.x1, box.y1, box.x2, box.y2}; }

  PERCEPTOPS_SHARED static Box narrowed_box(const Corners& box) {
    return {narrowed(box.x1), narrowed(box.y1), narrowed(box.x2), narrowed(box.y2)};
  }

  PERCEPTOPS_SHARED static Corners load(const View& view, std::int64_t at) {
    const auto value = [&](int i) { return load_double(view.data, view.dtype, at + i * view.value_step); };
    return {value(0), value(1), value(2), value(3)};
  }

  [[nodiscard]] PERCEPTOPS_SHARED Decoded decode_twice(const Problem& p, const Candidate& candidate) const {
    const Corners box = load(p.boxes, box_offset(p, candidate));
    const Corners prior =
        plain.anchors.present() ? load(plain.anchors, offset_in(plain.anchors, candidate)) : box;
    const Corners exact = plain.corners_of(box, [&] { return prior; });
    const Box near = plain.corners_of(narrowed_box(box), [&] { return narrowed_box(prior); });
    const double across = std::fabs(exact.x1 - near.x1) + std::fabs(exact.x2 - near.x2);
    const double down = std::fabs(exact.y1 - near.y1) + std::fabs(exact.y2 - near.y2);
    return {exact, near, (across + down) / 2};
  }
};

}  // namespace perceptops::nms
