#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "ops/attention/cpu_corners.h"
#include "ops/attention/cpu_levels.h"
#include "ops/attention/rules.h"

// A row's samples, a vector at a time: given, or made from offsets and logits.
PERCEPTOPS_BEGIN_SIMD
namespace perceptops::attention {
inline namespace PERCEPTOPS_ISA {

/// For x up to 87, within 3 units in the last place; 0 where the result would be subnormal.
PERCEPTOPS_SIMD Floats power_of_e(Floats x) {
  // x = n ln 2 + r. Adding kRounder leaves n in the sum's low bits.
  constexpr float kRounder = 0x1.8p23F;
  const Floats rounded = cpu::multiply_add(x, cpu::splat(std::numbers::log2e_v<float>), cpu::splat(kRounder));
  const Floats n = rounded - kRounder;
  const Floats r =
      cpu::multiply_add(n, cpu::splat(2.12194440e-4F), cpu::multiply_add(n, cpu::splat(-0.693359375F), x));
  Floats series = cpu::splat(1.0F / 720);
#pragma GCC unroll 6
  for (const float coefficient : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = cpu::multiply_add(series, r, cpu::splat(coefficient));
  const auto power = cpu::bits_as<Floats>((cpu::bits_as<cpu::Words>(rounded) + 127U) << 23);
  return x < -87.0F ? Floats{} : series * power;
}

/// The two tensors as they stand, a vector of one row's samples at a time. It holds copies, which no store of
/// a vector can alias.
class StatedRow {
 public:
  explicit StatedRow(const Sampling& p)
      : locations_(p.locations),
        weights_(p.weights),
        location_type_(p.location_type),
        weight_type_(p.weight_type),
        samples_(p.samples),
        end_(row_count(p) * p.samples) {}

  PERCEPTOPS_SIMD void move_to(std::int64_t row) { start_ = row * samples_; }

  /// The x and the y.
  [[nodiscard]] PERCEPTOPS_SIMD std::pair<Floats, Floats> pairs(std::int64_t first) const {
    const std::int64_t at = 2 * (start_ + first);
    const Floats low = cpu::load_floats(locations_, location_type_, at, 2 * end_);
    const Floats high = cpu::load_floats(locations_, location_type_, at + kLanes, 2 * end_);
    return {cpu::every_other<0>(low, high), cpu::every_other<1>(low, high)};
  }

  [[nodiscard]] PERCEPTOPS_SIMD Floats weights(std::int64_t first) const {
    return cpu::load_floats(weights_, weight_type_, start_ + first, end_);
  }

 private:
  const void* locations_;
  const void* weights_;
  DType location_type_, weight_type_;
  std::int64_t samples_;
  std::int64_t end_;  ///< Of all rows' samples.
  std::int64_t start_ = 0;
};

/// Either source gives the corners of a row's samples from `first` on. Lanes past its end have no corner
/// inside.
template <bool kMayBeDiscrete>
class GivenSamples {
 public:
  GivenSamples(const Sampling& p, const SampleLevels& levels) : p_(p), levels_(levels), row_(p) {}

  PERCEPTOPS_SIMD void move_to(std::int64_t row) { row_.move_to(row); }

  [[nodiscard]] PERCEPTOPS_SIMD Corners corners(std::int64_t first) const {
    const auto [x, y] = row_.pairs(first);
    return {place(x, cpu::load<Ints>(&levels_.widths[first])),
            place(y, cpu::load<Ints>(&levels_.heights[first])), row_.weights(first),
            cpu::load<Ints>(&levels_.starts[first])};
  }

 private:
  [[nodiscard]] PERCEPTOPS_SIMD Between place(Floats location, Ints side) const {
    return kMayBeDiscrete && p_.discrete ? nearest_on_axis(location, side) : place_on_axis(location, side);
  }

  const Sampling& p_;
  const SampleLevels& levels_;
  StatedRow row_;
};

class SamplesFromOffsets {
 public:
  SamplesFromOffsets(const Sampling& p, const SampleLevels& levels)
      : p_(p), levels_(levels), row_(p), pitch_(levels.samples + kLanes), columns_(kColumns * pitch_) {
    for (std::int64_t i = 0; i < levels.samples; ++i) {
      for (const int axis : {0, 1}) {
        const auto side = static_cast<float>((axis == 0 ? levels.widths : levels.heights)[i]);
        columns_[(kStretches + axis) * pitch_ + i] =
            p.references.boxes ? p.references.offset_scale / levels.points[i] : 1 / side;
      }
    }
  }

  PERCEPTOPS_SIMD void move_to(std::int64_t row) {
    row_.move_to(row);
    if (row < first_row_ || row >= first_row_ + p_.heads) spread_anchors(row / p_.heads);
    // Most rows need no shift, and finding the largest logit first would take as long as the rest.
    constexpr float kSafeTotal = 0x1p20F;
    float total = exponentiate_logits(0);
    if (total > kSafeTotal || total < 1 / kSafeTotal) total = exponentiate_logits(largest_logit());
    inverse_total_ = 1 / total;
  }

  [[nodiscard]] PERCEPTOPS_SIMD Corners corners(std::int64_t first) const {
    const auto [x, y] = row_.pairs(first);
    return {place(x, cpu::load<Ints>(&levels_.widths[first]), 0, first),
            place(y, cpu::load<Ints>(&levels_.heights[first]), 1, first),
            column(kPowers, first) * inverse_total_, cpu::load<Ints>(&levels_.starts[first])};
  }

 private:
  // What is kept for each sample of the row. All but the powers have a column for each axis.
  static constexpr int kCentres = 0;
  static constexpr int kSizes = 2;  ///< 1 for a point.
  static constexpr int kStretches = 4;
  static constexpr int kPowers = 6;
  static constexpr int kColumns = 7;

  [[nodiscard]] PERCEPTOPS_SIMD Floats column(int which, std::int64_t first) const {
    return cpu::load_floats(&columns_[which * pitch_ + first]);
  }

  [[nodiscard]] PERCEPTOPS_SIMD Between place(Floats offset, Ints side, int axis, std::int64_t first) const {
    const Floats centre = column(kCentres + axis, first);
    const Floats size = column(kSizes + axis, first);
    if (!p_.discrete)
      return place_on_axis(cpu::multiply_add(offset, size * column(kStretches + axis, first), centre), side);

    // The choice of a pixel must round as locate() does.
    const Floats shift = p_.references.boxes ? offset / cpu::load_floats(&levels_.points[first]) * size *
                                                   p_.references.offset_scale
                                             : offset / __builtin_convertvector(side, Floats);
    return nearest_on_axis(centre + shift, side);
  }

  /// A query's heads share them.
  void spread_anchors(std::int64_t query) {
    first_row_ = query * p_.heads;
    const References references = p_.references;
    float* columns = columns_.data();
    const std::int64_t pitch = pitch_;
    for (std::int32_t level = 0; level < references.levels; ++level) {
      const Anchor x = anchor_of(references, query, level, 0);
      const Anchor y = anchor_of(references, query, level, 1);
      const std::int64_t end = references.levels == 1 ? p_.samples : first_sample_of(p_, level + 1);
      // A vector may spill into the next level, which is written afterwards.
      for (std::int64_t at = first_sample_of(p_, level); at < end; at += kLanes) {
        cpu::store(columns + kCentres * pitch + at, cpu::splat(x.centre));
        cpu::store(columns + (kCentres + 1) * pitch + at, cpu::splat(y.centre));
        cpu::store(columns + kSizes * pitch + at, cpu::splat(references.boxes ? x.size : 1));
        cpu::store(columns + (kSizes + 1) * pitch + at, cpu::splat(references.boxes ? y.size : 1));
      }
    }
  }

  [[nodiscard]] PERCEPTOPS_SIMD Floats logits(std::int64_t first) const {
    const Ints used = cpu::lane_numbers() < static_cast<std::int32_t>(p_.samples - first);
    return used ? row_.weights(first) : cpu::splat(-INFINITY);
  }

  [[nodiscard]] float largest_logit() const {
    Floats largest = cpu::splat(-INFINITY);
    for (std::int64_t first = 0; first < p_.samples; first += kLanes)
      largest = cpu::larger(largest, logits(first));
    return cpu::fold<cpu::Fold::kMax>(largest);
  }

  /// Gives their total.
  PERCEPTOPS_SIMD float exponentiate_logits(float shift) {
    const Floats too_large = cpu::splat(40.0F);
    Floats total{};
    for (std::int64_t first = 0; first < p_.samples; first += kLanes) {
      const Floats power = power_of_e(cpu::smaller(too_large, logits(first) - shift));  // a NaN stays
      cpu::store(&columns_[kPowers * pitch_ + first], power);
      total += power;
    }
    return cpu::fold<cpu::Fold::kSum>(total);
  }

  const Sampling& p_;
  const SampleLevels& levels_;
  StatedRow row_;
  std::int64_t pitch_;
  std::int64_t first_row_ = std::numeric_limits<std::int64_t>::max();  ///< Of the query in `columns_`.
  float inverse_total_ = 0;
  std::vector<float> columns_;
};

}  // namespace PERCEPTOPS_ISA
}  // namespace perceptops::attention
PERCEPTOPS_END_SIMD
