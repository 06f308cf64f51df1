#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>

#include "reference/attention.h"

// In double. The slack covers float32 positions and sums, for values and gradients between -1 and 1.
namespace perceptops::test::reference {
namespace {

/// One of the pixels around a sample, inside its map.
struct Corner {
  Index offset;  ///< Of its first channel in value.
  double share;
  std::array<double, 2> slope;  ///< Of the share, by the location's x and y.
};

/// A sample as the inputs state or imply it.
struct Stated {
  Index level;
  std::array<double, 2> location;
  double weight;
  double reach = 1;  ///< The size of the terms that make the location, which bounds its rounding.
  double weight_error = 0;
  bool discrete = false;
};

/// Gives each of the `count` samples, `samples` to a row.
struct Source {
  Index samples;
  Index count;
  std::function<Stated(Index)> at;
};

Source given_samples(const std::vector<Array>& in) {
  const Index levels = in[3].shape[3];
  const Index points = in[3].shape[4];
  return {levels * points, in[4].size(), [=, &in](Index i) {
            return Stated{i / points % levels, {in[3][i * 2], in[3][i * 2 + 1]}, in[4][i]};
          }};
}

/// The fused operator's inputs.
class Fused {
 public:
  Fused(const Attributes& attributes, const std::vector<Array>& in)
      : in_(in),
        samples_(in[5].shape[3]),
        scale_(number(attributes, "offset_scale")),
        discrete_(number(attributes, "discrete") != 0),
        points_(attributes.at("points_per_level")),
        weights_(in[5].size()) {
    const Index levels = in[1].shape[0];
    if (points_.empty()) points_.assign(levels, static_cast<double>(samples_) / static_cast<double>(levels));
    for (Index level = 0; level < levels; ++level)
      levels_.insert(levels_.end(), static_cast<Index>(points_[level]), level);
    for (Index first = 0; first < std::ssize(weights_); first += samples_) {
      double largest = -HUGE_VAL;
      double total = 0;
      for (Index i = first; i < first + samples_; ++i) largest = std::max(largest, in[5][i]);
      for (Index i = first; i < first + samples_; ++i) total += weights_[i] = std::exp(in[5][i] - largest);
      for (Index i = first; i < first + samples_; ++i) weights_[i] /= total;
    }
  }

  [[nodiscard]] bool boxes() const { return in_[3].shape[3] == 4; }
  [[nodiscard]] bool discrete() const { return discrete_; }
  [[nodiscard]] double weight(Index i) const { return weights_[i]; }

  /// Where a sample's reference point starts.
  [[nodiscard]] Index reference(Index i) const {
    const Shape& shape = in_[3].shape;
    return (i / samples_ / in_[0].shape[2] * shape[2] + (shape[2] > 1 ? level(i) : 0)) * shape[3];
  }

  /// The location's slope by the box's size, and by the offset.
  [[nodiscard]] double by_size(Index i, int axis) const {
    return in_[4][i * 2 + axis] / points_[level(i)] * scale_;
  }
  [[nodiscard]] double by_offset(Index i, int axis) const {
    return boxes() ? in_[3][reference(i) + 2 + axis] * scale_ / points_[level(i)] : 1 / extent(i, axis);
  }

  [[nodiscard]] Source source() const {
    return {samples_, in_[5].size(), [this](Index i) {
              Stated stated{level(i), {}, weights_[i], 1, kWeightError, discrete_};
              for (const int axis : {0, 1}) {
                const double centre = in_[3][reference(i) + axis];
                const double shift = in_[4][i * 2 + axis] * by_offset(i, axis);
                stated.location[axis] = discrete_ ? in_float32(i, axis) : centre + shift;
                if (std::isfinite(centre + shift))
                  stated.reach = std::max(stated.reach, 2 * (std::abs(centre) + std::abs(shift)));
              }
              return stated;
            }};
  }

  static constexpr double kWeightError = 32 * kEpsilon;

 private:
  [[nodiscard]] Index level(Index i) const { return levels_[i % samples_]; }
  [[nodiscard]] double extent(Index i, int axis) const { return in_[1][level(i) * 2 + 1 - axis]; }

  /// A discrete sample's pixel depends on each rounding.
  [[nodiscard]] float in_float32(Index i, int axis) const {
    const auto narrow = [](double x) { return static_cast<float>(x); };
    const float offset = narrow(in_[4][i * 2 + axis]);
    return narrow(in_[3][reference(i) + axis]) +
           (boxes() ? offset / narrow(points_[level(i)]) * narrow(in_[3][reference(i) + 2 + axis]) *
                          narrow(scale_)
                    : offset / narrow(extent(i, axis)));
  }

  const std::vector<Array>& in_;
  Index samples_;
  double scale_;
  bool discrete_;
  std::vector<double> points_;
  std::vector<Index> levels_;
  std::vector<double> weights_;
};

struct Sample {
  Index index;  ///< In attention_weights.
  Index row;    ///< (n, q, m).
  double weight;
  double error;  ///< The most that float32 can move a share.
  std::array<double, 2> extent;
  std::array<bool, 2> at_kink;  ///< Rounding may choose the slope on either side.
  std::vector<Corner> corners;
};

double position_of(const Stated& stated, int axis, double extent) {
  if (!stated.discrete) return stated.location[axis] * extent - 0.5;
  const double pixel =
      std::trunc(static_cast<float>(stated.location[axis]) * static_cast<float>(extent) + 0.5F);
  return std::isnan(pixel) ? pixel : std::max(std::min(pixel, extent - 1), 0.0);
}

void for_each_sample(const std::vector<Array>& in, const Source& source,
                     const std::function<void(const Sample&)>& visit) {
  const Index pixels = in[0].shape[1];
  const Index heads = in[0].shape[2];
  const Index channels = in[0].shape[3];
  const Index queries = in[3].shape[1];
  Sample sample{};
  for (Index i = 0; i < source.count; ++i) {
    const Stated stated = source.at(i);
    const double h = in[1][stated.level * 2];
    const double w = in[1][stated.level * 2 + 1];
    const double start = in[2][stated.level];
    const bool fits = h > 0 && w > 0 && start >= 0 && start + h * w <= static_cast<double>(pixels);
    const double x = position_of(stated, 0, w);
    const double y = position_of(stated, 1, h);
    const bool near = x > -2 && x < w + 1 && y > -2 && y < h + 1;
    sample.index = i;
    sample.row = i / source.samples;
    sample.weight = stated.weight;
    sample.error = kEpsilon * (fits ? 2 * (w + h) * (near && !stated.discrete ? stated.reach : 1) + 8 : 0) +
                   stated.weight_error;
    sample.extent = {fits ? w : 0, fits ? h : 0};
    const auto at_kink = [&](double position) {
      const double distance = std::abs(position - std::rint(position));
      return position == -1 || ((distance > 0 || stated.reach > 1) && distance < sample.error);
    };
    sample.at_kink = {at_kink(x), at_kink(y)};
    sample.corners.clear();
    for (int corner = 0; fits && corner < (stated.discrete ? 1 : 4); ++corner) {
      const int right = corner % 2;
      const int below = corner / 2;
      const double column = std::floor(x) + right;
      const double line = std::floor(y) + below;
      const bool inside = column >= 0 && column < w && line >= 0 && line < h;
      if (!inside) continue;
      const double across = 1 - std::abs(x - column);
      const double down = 1 - std::abs(y - line);
      const Index pixel =
          sample.row / (queries * heads) * pixels + static_cast<Index>(start + line * w + column);
      sample.corners.push_back({(pixel * heads + sample.row % heads) * channels,
                                across * down,
                                {(2 * right - 1) * w * down, (2 * below - 1) * h * across}});
    }
    visit(sample);
  }
}

/// A number, and how far from it a result may be.
struct Estimate {
  double value = 0;
  double slack = 0;

  void add(const Estimate& term, double factor) {
    value += term.value * factor;
    slack += std::abs(factor) * (term.slack + 8 * kEpsilon * std::abs(term.value));
  }
};

/// Whether zero times infinity is a NaN or nothing is left open.
Expected expect(DType dtype, const Shape& shape, const std::vector<Estimate>& estimates) {
  Expected output(dtype, shape);
  for (Index i = 0; i < std::ssize(estimates); ++i) {
    const auto [value, slack] = estimates[i];
    if (std::isfinite(value) && std::isfinite(slack)) {
      output.set(i, value, slack);
    } else {
      output.accept_anything(i);
    }
  }
  return output;
}

Expected expect_like(const Array& input, const std::vector<Estimate>& estimates) {
  return expect(input.dtype, input.shape, estimates);
}

Expected attend(const Attributes& attributes, const std::vector<Array>& in, const Source& source) {
  const Array& value = in[0];
  const Index channels = value.shape[3];
  Shape shape{value.shape[0], in[3].shape[1], value.shape[2], channels};
  const Index rows = shape[0] * shape[1] * shape[2];
  const double sum_error = kEpsilon * std::sqrt(static_cast<double>(source.samples));
  std::vector<Estimate> sums(rows * channels);
  std::vector<double> slacks(rows);
  for_each_sample(in, source, [&](const Sample& sample) {
    slacks[sample.row] += std::abs(sample.weight) * (sample.error + sum_error);
    for (const Corner& corner : sample.corners) {
      for (Index d = 0; d < channels; ++d) {
        sums[sample.row * channels + d].value += sample.weight * corner.share * value[corner.offset + d];
      }
    }
  });
  if (number(attributes, "merge_heads") != 0) shape = {shape[0], shape[1], shape[2] * channels};
  for (Index i = 0; i < rows * channels; ++i) sums[i].slack = slacks[i / channels];
  return expect(value.dtype, shape, sums);
}

struct Gradients {
  std::vector<Estimate> value, locations, weights;
};

Gradients differentiate(const std::vector<Array>& in, const Source& source) {
  const Array& value = in[0];
  const Array& grad_output = in.back();
  const Index channels = value.shape[3];
  Gradients of{std::vector<Estimate>(value.size()), std::vector<Estimate>(2 * source.count),
               std::vector<Estimate>(source.count)};
  double stray = 0;  // what a sample at a kink can give a pixel that it does not touch here
  for_each_sample(in, source, [&](const Sample& sample) {
    if (std::isfinite(sample.weight)) stray = std::max(stray, std::abs(sample.weight) * sample.error);
    double by_weight = 0;
    std::array<double, 2> by_location{};
    for (const Corner& corner : sample.corners) {
      double product = 0;
      for (Index d = 0; d < channels; ++d) {
        const double gradient = grad_output[sample.row * channels + d];
        product += gradient * value[corner.offset + d];
        of.value[corner.offset + d].value += sample.weight * corner.share * gradient;
        of.value[corner.offset + d].slack +=
            std::abs(sample.weight * gradient) * (sample.error + 8 * kEpsilon);
      }
      by_weight += corner.share * product;
      for (const int axis : {0, 1}) by_location[axis] += sample.weight * corner.slope[axis] * product;
    }
    const double slack = sample.error * static_cast<double>(channels);
    of.weights[sample.index] = {by_weight, slack};
    for (const int axis : {0, 1}) {
      of.locations[sample.index * 2 + axis] = {
          by_location[axis],
          sample.at_kink[axis]
              ? HUGE_VAL
              : 2 * slack * (std::abs(sample.weight) + FLT_MIN / kEpsilon) * sample.extent[axis]};
    }
  });
  for (Estimate& sum : of.value) sum.slack += stray;
  return of;
}

}  // namespace

std::vector<Expected> attention(const Attributes& attributes, const std::vector<Array>& in) {
  return {attend(attributes, in, given_samples(in))};
}

std::vector<Expected> fused_attention(const Attributes& attributes, const std::vector<Array>& in) {
  return {attend(attributes, in, Fused(attributes, in).source())};
}

std::vector<Expected> attention_backward(const Attributes& /*attributes*/, const std::vector<Array>& in) {
  const Gradients of = differentiate(in, given_samples(in));
  return {expect_like(in[0], of.value), expect_like(in[3], of.locations), expect_like(in[4], of.weights)};
}

std::vector<Expected> fused_attention_backward(const Attributes& attributes, const std::vector<Array>& in) {
  const Fused fused(attributes, in);
  const Source source = fused.source();
  const Gradients of = differentiate(in, source);
  std::vector<Estimate> references(in[3].size());
  std::vector<Estimate> offsets(in[4].size());
  std::vector<Estimate> logits(in[5].size());
  std::vector<Estimate> means(source.count == 0 ? 0 : source.count / source.samples);
  for (Index i = 0; i < source.count; ++i) means[i / source.samples].add(of.weights[i], fused.weight(i));
  for (Index i = 0; i < source.count; ++i) {
    logits[i].slack = FLT_MIN / kEpsilon;  // a weight below FLT_MIN may be 0
    logits[i].add(of.weights[i], fused.weight(i));
    logits[i].add(means[i / source.samples], -fused.weight(i));
    for (int axis = 0; axis < 2 && !fused.discrete(); ++axis) {
      const Estimate& location = of.locations[i * 2 + axis];
      if (location.value == 0 && std::isfinite(location.slack) && fused.weight(i) > 0) continue;
      offsets[i * 2 + axis].add(location, fused.by_offset(i, axis));
      references[fused.reference(i) + axis].add(location, 1);
      if (fused.boxes()) references[fused.reference(i) + 2 + axis].add(location, fused.by_size(i, axis));
    }
  }
  return {expect_like(in[0], of.value), expect_like(in[3], references), expect_like(in[4], offsets),
          expect_like(in[5], logits)};
}

}  // namespace perceptops::test::reference
