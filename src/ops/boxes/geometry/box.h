#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "core/scalar.h"
#include "perceptops/rotated_iou.h"

// A rotated box made ready for comparisons, with the same bits on the CPU and the GPU.
namespace perceptops::rotated {

/// T is a number, or several of them.
template <class T>
struct alignas(sizeof(T) > 16 ? sizeof(T) : 16) BoxOf {
  T x, y;
  T extent_x, extent_y;  ///< Half the sides of an upright hull; NaN for a box that overlaps nothing.
  T length, width, cos, sin;
  T z, height;  ///< 0 and 1 where the measure is flat.
  T angle;
  T delicate;  ///< Not 0 for a box too thin, small, large or far to be measured in float32.
};

using Box = BoxOf<float>;

inline constexpr int kFlatWidth = 5;
inline constexpr int kSolidWidth = 7;

/// An overlap's error in float32 is up to 3e-7 times the ratio of the sides.
inline constexpr float kMostRatio = 100;

/// The angle in units of 2^-64 turns, good to 2^-40 turns for any finite angle.
PERCEPTOPS_SHARED std::uint64_t phase_of(float angle) {
  // The first 192 bits of 1 / (2 pi). The angle is an integer times 2^exponent, and the power picks the 64
  // bits that are neither whole turns nor too fine to matter.
  constexpr std::uint64_t kHigh = 0x28BE60DB9391054AU;
  constexpr std::uint64_t kMiddle = 0x7F09D5F47D4D3770U;
  constexpr std::uint64_t kLow = 0x36D8A5664F10E410U;
  const std::uint32_t bits = bits_of(angle);
  const int exponent = static_cast<int>(bits >> 23 & 0xFFU) - 150;
  std::uint64_t turns = exponent > -64 && exponent <= 0 ? kHigh >> -exponent : 0;
  if (exponent > 0) {
    const int shift = exponent % 64;
    turns =
        (exponent < 64 ? kHigh : kMiddle) << shift | (exponent < 64 ? kMiddle : kLow) >> 1 >> (63 - shift);
  }
  const std::uint64_t phase = turns * ((bits & 0x7FFFFFU) | 0x800000U);
  return (bits & kSignBit) != 0 ? -phase : phase;
}

/// By IEEE operations alone: the two devices' libraries differ in the last bits.
template <class T>
PERCEPTOPS_SHARED void set_direction(BoxOf<T>& box, std::uint64_t phase) {
  const auto quadrant = static_cast<std::uint32_t>((phase + (std::uint64_t{1} << 61)) >> 62);
  const T rest =
      static_cast<T>(static_cast<std::int64_t>(phase << 2)) * static_cast<T>(1.5707963267948966 * 0x1p-64);

  // Taylor's series, which up to pi / 4 need so many terms.
  constexpr int kTerms = sizeof(T) == sizeof(float) ? 4 : 7;
  T sin = 1;
  T cos = 1;
  for (int n = 2 * kTerms; n > 0; n -= 2) {
    sin = 1 - sin * (rest * rest * (T{1} / static_cast<T>(n * (n + 1))));
    cos = 1 - cos * (rest * rest * (T{1} / static_cast<T>(n * (n - 1))));
  }
  sin *= rest;
  const T sign = quadrant < 2 ? 1 : -1;
  box.cos = sign * (quadrant % 2 == 0 ? cos : -sin);
  box.sin = sign * (quadrant % 2 == 0 ? sin : cos);
}

/// A box as it is stored.
template <class T>
struct RowOf {
  T x, y, length, width, angle;
  T z = 0;
  T height = 1;
};

using Row = RowOf<float>;

/// Reads a row of `width` values, which stand `step` apart.
template <class T>
PERCEPTOPS_SHARED auto load_row(const T* values, std::int64_t step, std::int64_t width, Overlap overlap) {
  const auto number = [](T stored) {
    if constexpr (std::is_floating_point_v<T>) {
      return stored;
    } else {
      return to_float(stored);
    }
  };
  const T* sizes = values + (width == kFlatWidth ? 2 : 3) * step;
  RowOf<decltype(number(T{}))> row{number(values[0]), number(values[step]), number(sizes[0]),
                                   number(sizes[step]), number(sizes[(width == kFlatWidth ? 2 : 3) * step])};
  if (overlap == Overlap::kIou3d) {
    row.z = number(values[2 * step]);
    row.height = number(sizes[2 * step]);
  }
  return row;
}

/// The same from element `at` on.
PERCEPTOPS_SHARED Row load_row(const void* data, DType dtype, std::int64_t at, std::int64_t step,
                               std::int64_t width, Overlap overlap) {
  if (dtype == DType::kFloat32) [[likely]] {
    return load_row(static_cast<const float*>(data) + at, step, width, overlap);
  }
  if (dtype == DType::kFloat16) return load_row(static_cast<const Float16*>(data) + at, step, width, overlap);
  return load_row(static_cast<const BFloat16*>(data) + at, step, width, overlap);
}

/// Ultralytics' guard against dividing by zero, which is part of its measure.
inline constexpr float kProbIouEpsilon = 1e-7F;

/// Two boxes whose ProbIoU is at least `least` have hulls that touch.
PERCEPTOPS_SHARED void set_gaussian_hull(Box& box, float least) {
  // Below this area the guard outweighs the box's own terms, and boxes far apart can overlap.
  constexpr float kLeastArea = 0.12F;
  if (box.length * box.width < kLeastArea || box.delicate != 0) {
    box.extent_x = box.extent_y = FLT_MAX;
    return;
  }
  // The Bhattacharyya distance is then at most -log(likeness), and at least dx^2 / (4 (variance + variance)).
  // A float's bits are a logarithm that is never too large.
  const float reached = least > 0 ? (least < 1 ? least : 1) : 0;
  const float likeness = reached * (2 - reached) + kProbIouEpsilon / 4;
  const float distance = 0.7F * (127 - static_cast<float>(bits_of(likeness)) * 0x1p-23F) + 0.01F;
  const float along = box.length * box.length * (distance / 3);
  const float across = box.width * box.width * (distance / 3);
  box.extent_x = std::sqrt(along * box.cos * box.cos + across * box.sin * box.sin);
  box.extent_y = std::sqrt(along * box.sin * box.sin + across * box.cos * box.cos);
}

/// A box that is not valid overlaps nothing.
template <class T>
PERCEPTOPS_SHARED bool is_valid(const RowOf<T>& row) {
  const T zero_if_finite =
      row.x * 0 + row.y * 0 + row.z * 0 + row.length * 0 + row.width * 0 + row.height * 0 + row.angle * 0;
  return zero_if_finite == 0 && row.length > 0 && row.width > 0 && row.height > 0;
}

/// The hull serves to find overlaps of at least `least`.
PERCEPTOPS_SHARED Box make_box(const Row& row, Overlap overlap, float least = 0) {
  Box box{row.x, row.y, 0, 0, row.length, row.width, 1, 0, row.z, row.height, row.angle, 0};
  if (!is_valid(row)) {
    box.extent_x = box.extent_y = float_from_bits(~kSignBit);
    return box;
  }
  set_direction(box, phase_of(row.angle));

  constexpr float kMostSize = 1e8F;  // ProbIoU takes fourth powers
  const float longer = row.length > row.width ? row.length : row.width;
  const float shorter = row.length > row.width ? row.width : row.length;
  const bool ordinary = longer <= kMostRatio * shorter && longer < kMostSize && row.height < kMostSize &&
                        shorter > 1 / kMostSize && row.height > 1 / kMostSize;
  box.delicate = ordinary ? 0 : 1;

  if (overlap == Overlap::kProbIou) {
    set_gaussian_hull(box, least);
    return box;
  }
  const float margin = 1e-5F * longer + FLT_MIN;  // for rounding
  box.extent_x = 0.5F * row.length * std::fabs(box.cos) + 0.5F * row.width * std::fabs(box.sin) + margin;
  box.extent_y = 0.5F * row.length * std::fabs(box.sin) + 0.5F * row.width * std::fabs(box.cos) + margin;
  return box;
}

}  // namespace perceptops::rotated
