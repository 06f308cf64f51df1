#pragma once

#include "core/shared_math.h"
#include "ops/boxes/float64.h"
#include "ops/boxes/nms/output.h"
#include "ops/boxes/soft_nms/problem.h"

// What the CPU and the GPU share, for T of float or double. A box that is taken or dropped has a score of
// NaN.
namespace perceptops::soft_nms {

template <class T>
struct Corners {
  T x1, y1, x2, y2;
};

template <class T>
struct Settings {
  SoftNms::Method method;
  T least_iou, least_score, sigma, offset;
  T gone = float_from_bits(~kSignBit);

  PERCEPTOPS_SHARED explicit Settings(const SoftNms& op)
      : method(op.method),
        least_iou(least(op.iou_threshold)),
        least_score(least(op.score_threshold)),
        sigma(op.sigma),
        offset(op.offset) {}

  [[nodiscard]] PERCEPTOPS_SHARED T gaussian(T iou) const {
    return shared_exp(static_cast<float>(-(iou * iou) / sigma));
  }

 private:
  /// A threshold has been rounded to float32, and the float64 value that it came from must still reach it.
  PERCEPTOPS_SHARED static T least(T threshold) {
    constexpr T kRounding = std::is_same_v<T, double> ? 0x1p-24 : 0;
    return threshold * (threshold > 0 ? 1 - kRounding : 1 + kRounding);
  }
};

template <class T>
PERCEPTOPS_SHARED Corners<T> load_corners(const nms::Problem& p, std::int64_t image, std::int32_t box) {
  const std::int64_t at = nms::offset_in(p.boxes, {image, box, 0});
  const auto value = [&](int i) {
    return static_cast<T>(load_double(p.boxes.data, p.boxes.dtype, at + i * p.boxes.value_step));
  };
  return {value(0), value(1), value(2), value(3)};
}

template <class T>
PERCEPTOPS_SHARED T load_score(const nms::Problem& p, std::int64_t image, std::int32_t box) {
  return static_cast<T>(
      load_double(p.scores.data, p.scores.dtype, nms::offset_in(p.scores, {image, box, 0})));
}

template <class T>
PERCEPTOPS_SHARED void write_taken(const nms::Problem& p, std::int64_t image, std::int32_t slot,
                                   std::int32_t box, const Corners<T>& corners, T score) {
  const std::int64_t row = nms::output_row(p, image, slot);
  store_double(p.out.boxes, p.boxes.dtype, 4 * row, corners.x1);
  store_double(p.out.boxes, p.boxes.dtype, 4 * row + 1, corners.y1);
  store_double(p.out.boxes, p.boxes.dtype, 4 * row + 2, corners.x2);
  store_double(p.out.boxes, p.boxes.dtype, 4 * row + 3, corners.y2);
  store_double(p.out.scores, p.scores.dtype, row, score);
  static_cast<std::int32_t*>(p.out.classes)[row] = 0;
  if (p.out.indices != nullptr) static_cast<std::int32_t*>(p.out.indices)[row] = box;
}

}  // namespace perceptops::soft_nms
