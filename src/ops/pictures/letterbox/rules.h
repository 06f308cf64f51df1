#pragma once

#include <algorithm>
#include <cmath>

#include "ops/pictures/letterbox/problem.h"

// The arithmetic of the two libraries' resizing, for both devices. The type and order of each step decide a
// rounding, so none may be simplified.
namespace perceptops::letterbox {

/// The nearest byte, and 0 for NaN.
PERCEPTOPS_SHARED std::uint8_t byte_of(Float16 half) {
  const float value = to_float(half);
  return static_cast<std::uint8_t>(value > 0 ? std::min(value + 0.5F, 255.0F) : 0);
}

namespace opencv {

/// Two neighbouring source pixels, and their weights out of 2048.
struct Tap {
  std::int32_t first, second;
  std::int32_t first_weight, second_weight;
};

PERCEPTOPS_SHARED double scale_of(std::int32_t from, std::int32_t to) { return 1.0 / (1.0 * to / from); }

/// Past an edge, a row is blended with itself, which rounds twice. A column is taken whole.
PERCEPTOPS_SHARED Tap tap_of(std::int32_t i, double scale, std::int32_t side, bool is_column) {
  const auto position = static_cast<float>((i + 0.5) * scale - 0.5);
  const float whole = floorf(position);
  const auto first = static_cast<std::int32_t>(whole);
  const float fraction = is_column && (first < 0 || first >= side - 1) ? 0 : position - whole;
  return {std::clamp(first, 0, side - 1), std::min(first + 1, side - 1),
          static_cast<std::int32_t>(rintf((1 - fraction) * 2048)),
          static_cast<std::int32_t>(rintf(fraction * 2048))};
}

/// An exact halving is a mean of four. Its bytes are the same, except that with two channels ties go to even.
PERCEPTOPS_SHARED bool ties_go_to_even(const Picture& picture, const Window& window, int channels) {
  return channels == 2 && picture.width == 2 * window.width && picture.height == 2 * window.height;
}

/// A row's weighted sum loses so many bits before the rows are blended, and each product of that blend so
/// many.
inline constexpr int kRowShift = 4;
inline constexpr int kProductShift = 16;

}  // namespace opencv

namespace pillow {

inline constexpr int kWeightBits = 22;
inline constexpr std::int32_t kHalf = 1 << (kWeightBits - 1);

struct Span {
  std::int32_t first, count;
};

/// A triangle over the source pixels along one axis, which widens as the picture shrinks.
class Filter {
 public:
  PERCEPTOPS_SHARED Filter(std::int32_t from, std::int32_t to)
      : side_(from), scale_(1.0 * from / to), support_(std::max(scale_, 1.0)) {}

  /// No span is longer.
  [[nodiscard]] PERCEPTOPS_SHARED std::int32_t longest() const {
    return std::min(static_cast<std::int32_t>(2 * support_) + 1, side_);
  }

  /// Calls take(n, weight) for each source pixel of output pixel i.
  template <class Take>
  PERCEPTOPS_SHARED Span weigh(std::int32_t i, const Take& take) const {
    // NOLINTBEGIN(bugprone-incorrect-roundings): they are Pillow's
    const double centre = (i + 0.5) * scale_;
    const std::int32_t first = std::max(static_cast<std::int32_t>(centre - support_ + 0.5), 0);
    const std::int32_t count = std::min(static_cast<std::int32_t>(centre + support_ + 0.5), side_) - first;
    const double slope = 1.0 / support_;
    const auto height = [&](std::int32_t n) {
      return std::max(1.0 - fabs((n + first - centre + 0.5) * slope), 0.0);
    };
    double sum = 0;
    for (std::int32_t n = 0; n < count; ++n) sum += height(n);
    // Rounding can add a pixel at the triangle's foot, whose weight is zero.
    const std::int32_t kept = std::min(count, longest());
    for (std::int32_t n = 0; n < kept; ++n)
      take(n, static_cast<std::int32_t>(0.5 + height(n) / sum * (1 << kWeightBits)));
    // NOLINTEND(bugprone-incorrect-roundings)
    return {first, kept};
  }

 private:
  std::int32_t side_;
  double scale_, support_;
};

/// Each pass rounds to bytes, so their order shows.
PERCEPTOPS_SHARED bool is_vertical_first(Resample resample, const Picture& picture, const Window& window) {
  const std::int32_t fewer_rows = picture.height - window.height;
  return fewer_rows > 0 &&
         (resample == Resample::kPillow12 ? picture.height > 100 * picture.width
                                          : fewer_rows > 2 * (picture.width - window.width));
}

}  // namespace pillow

}  // namespace perceptops::letterbox
