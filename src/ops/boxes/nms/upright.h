#pragma once

#include "ops/boxes/nms/geometry.h"
#include "perceptops/nms.h"

namespace perceptops::nms {

template <class T>
PERCEPTOPS_SHARED Box load_box(const T* box, std::int64_t step) {
  return {to_float(box[0]), to_float(box[step]), to_float(box[2 * step]), to_float(box[3 * step])};
}

template <class T>
PERCEPTOPS_SHARED void store_box(T* to, const Box& box) {
  to[0] = from_float<T>(box.x1);
  to[1] = from_float<T>(box.y1);
  to[2] = from_float<T>(box.x2);
  to[3] = from_float<T>(box.y2);
}

/// Four values from element `at` on.
PERCEPTOPS_SHARED Box load_box(const View& view, std::int64_t at) {
  const std::int64_t step = view.value_step;
  if (view.dtype == DType::kFloat32) return load_box(static_cast<const float*>(view.data) + at, step);
  if (view.dtype == DType::kFloat16) return load_box(static_cast<const Float16*>(view.data) + at, step);
  return load_box(static_cast<const BFloat16*>(view.data) + at, step);
}

/// A NaN spreads to both ends of its axis.
template <class T>
PERCEPTOPS_SHARED void sort_pair(T& low, T& high) {
  const T a = low;
  const T b = high;
  low = a < b || is_nan(static_cast<float>(a)) ? a : b;
  high = a > b || is_nan(static_cast<float>(a)) ? a : b;
}

template <class Corners>
PERCEPTOPS_SHARED Corners sorted_corners(Corners box) {
  sort_pair(box.x1, box.x2);
  sort_pair(box.y1, box.y2);
  return box;
}

/// The geometry of boxes whose edges follow the axes.
struct Upright {
  using Shape = Box;  ///< With sorted corners, or nowhere().
  static constexpr int kLargestBlock = 1024;
  static constexpr bool kTakesAnyPair = true;

  BoxFormat format = BoxFormat::kCorners;
  View anchors{};             ///< Optional.
  bool sorts_corners = true;  ///< Otherwise an inverted box has no area.
  bool clips = false;         ///< The output is clamped to 0..1.
  float side_margin = 0;      ///< 1 where a side counts the pixels at both of its ends.
  float shared_margin = 0;    ///< The same for the sides of an intersection.

  /// A candidate's corners, in the order that they came in.
  [[nodiscard]] PERCEPTOPS_SHARED Box decode(const Problem& p, const Candidate& candidate) const {
    return corners_of(load_box(p.boxes, box_offset(p, candidate)),
                      [&] { return load_box(anchors, offset_in(anchors, candidate)); });
  }

  /// The same from its four values, in float32 or float64.
  template <class Corners, class LoadAnchor>
  [[nodiscard]] PERCEPTOPS_SHARED Corners corners_of(Corners box, const LoadAnchor& load_anchor) const {
    const bool centered = format == BoxFormat::kCenter;
    if (anchors.present()) [[unlikely]] {
      const Corners prior = load_anchor();
      if (!centered) {
        const Corners a = sorted_corners(box);
        const Corners b = sorted_corners(prior);
        return {a.x1 + b.x1, a.y1 + b.y1, a.x2 + b.x2, a.y2 + b.y2};
      }
      box = {box.x1 * prior.x2 + prior.x1, box.y1 * prior.y2 + prior.y1,
             shared_exp(static_cast<float>(box.x2)) * prior.x2,
             shared_exp(static_cast<float>(box.y2)) * prior.y2};
    }
    if (!centered) return box;
    return {box.x1 - box.x2 * 0.5F, box.y1 - box.y2 * 0.5F, box.x1 + box.x2 * 0.5F, box.y1 + box.y2 * 0.5F};
  }

  [[nodiscard]] PERCEPTOPS_SHARED Box shape_of(Box box) const {
    if (sorts_corners) box = sorted_corners(box);
    const bool has_area = box.x2 - box.x1 + shared_margin > 0 && box.y2 - box.y1 + shared_margin > 0;
    return has_area ? box : nowhere();
  }

  [[nodiscard]] PERCEPTOPS_SHARED static Box hull(const Box& box) { return box; }

  /// To reach an IoU of t with a box, another must cover t of its width and of its height, and so reach that
  /// far in from each edge. The edges move a little less, for rounding's sake.
  [[nodiscard]] PERCEPTOPS_SHARED Reach reach(const Box& box, float iou) const {
    const float area = (box.x2 - box.x1) * (box.y2 - box.y1);
    const bool rounds_well = area > 1e-30F && area < 1e30F && iou > 1e-3F;
    if (!rounds_well || shared_margin != 0) return {box};
    const float share = 0.99F * (iou < 1 ? iou : 1);
    const float across = share * (box.x2 - box.x1);
    const float down = share * (box.y2 - box.y1);
    const float least = across > down ? across : down;
    return {{box.x1 + across, box.y1 + down, box.x2 - across, box.y2 - down},
            least,
            least / (share * share),
            area * (share / (1 + share))};
  }

  [[nodiscard]] PERCEPTOPS_SHARED bool removes(const Box& a, const Box& b, float iou) const {
    const float width = lesser(a.x2, b.x2) - greater(a.x1, b.x1);
    const float height = lesser(a.y2, b.y2) - greater(a.y1, b.y1);
    const float shared = (width + shared_margin) * (height + shared_margin);
    const float covered = area(a) + area(b) - shared;
    const bool overlap = (width >= 0) & (height >= 0) & (shared > 0);
#ifdef __CUDA_ARCH__
    // Only a pair that is near the threshold, or of extreme size, needs the division.
    const float lead = shared - iou * covered;
    const bool clear = (fabsf(lead) > 1e-5F * shared) & (shared > 1e-18F) & (covered < 1e18F);
    if (__builtin_expect(!overlap | clear, 1)) return overlap & (lead > 0);
#endif
    return overlap && shared / covered >= iou;
  }

  PERCEPTOPS_SHARED void write(const Problem& p, Box box, std::int64_t at) const {
    if (clips) [[unlikely]] {
      box = {clipped(box.x1), clipped(box.y1), clipped(box.x2), clipped(box.y2)};
    }
    if (p.boxes.dtype == DType::kFloat32) return store_box(static_cast<float*>(p.out.boxes) + at, box);
    if (p.boxes.dtype == DType::kFloat16) return store_box(static_cast<Float16*>(p.out.boxes) + at, box);
    store_box(static_cast<BFloat16*>(p.out.boxes) + at, box);
  }

 private:
  [[nodiscard]] PERCEPTOPS_SHARED float area(const Box& box) const {
    return (box.x2 - box.x1 + side_margin) * (box.y2 - box.y1 + side_margin);
  }

  PERCEPTOPS_SHARED static float clipped(float value) {
    if (value < 0) return 0;
    return value > 1 ? 1 : value;
  }

  // Shapes hold no NaN, so each device takes its one instruction.
#ifdef __CUDA_ARCH__
  PERCEPTOPS_SHARED static float lesser(float a, float b) { return fminf(a, b); }
  PERCEPTOPS_SHARED static float greater(float a, float b) { return fmaxf(a, b); }
#else
  PERCEPTOPS_SHARED static float lesser(float a, float b) { return a < b ? a : b; }
  PERCEPTOPS_SHARED static float greater(float a, float b) { return a > b ? a : b; }
#endif
};

extern const Backend<Task<Upright>> kCpuBackend;
extern const Backend<Task<Upright>> kCudaBackend;

}  // namespace perceptops::nms
