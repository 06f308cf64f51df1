#include "reference/masks.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace perceptops::test::reference::masks {
namespace {

struct Tap {
  Index before, after;
  double share;
};

Tap tap_of(Index pixel, double pixels, double start, double length) {
  const double inner =
      length < 1 ? (length - 1) / 2 : std::clamp((pixel + 0.5) * length / pixels - 0.5, 0.0, length - 1);
  const double position = std::max(start + inner, 0.0);
  const double before = std::floor(position);
  return {static_cast<Index>(before),
          static_cast<Index>(std::min(before + 1, std::ceil(std::max(start + length - 1, position)))),
          position - before};
}

Shape shape_of_masks(const Attributes& attributes, const std::vector<Array>& in) {
  const bool weighted = in.size() > 1 && in[1].present();
  Shape shape = weighted ? Shape(in[1].shape.begin(), in[1].shape.end() - 1)
                         : Shape(in[0].shape.begin(), in[0].shape.end() - 2);
  for (const double side : attributes.at("size")) shape.push_back(static_cast<Index>(side));
  return shape;
}

}  // namespace

std::vector<double> mask_logits(const Attributes& attributes, std::vector<Array> in) {
  in.resize(5);
  const Array& maps = in[0];
  const Array& coefficients = in[1];
  const Array& boxes = in[2];
  const Shape shape = shape_of_masks(attributes, in);
  const int first = shape.rank() - 3;
  const auto [masks, height, width] = std::array{shape[first], shape[first + 1], shape[first + 2]};
  const auto [planes, h, w] = std::array{maps.shape[first], maps.shape[first + 1], maps.shape[first + 2]};
  const AttributeValue fixed = attributes.contains("window") ? attributes.at("window") : AttributeValue{};
  std::vector<double> logits(element_count(shape), -1);
  for (Index n = 0; n * height * width < std::ssize(logits); ++n) {
    const Index image = n / masks;
    std::array<double, 4> window{0, 0, 1.0 * w, 1.0 * h};
    for (Index i = 0; i < 4 && (in[4].present() || !fixed.empty()); ++i)
      window[i] = in[4].present() ? in[4][image * 4 + i] : fixed[(image * 4 + i) % fixed.size()];
    const auto [left, top, across, down] = window;
    if (!(left >= 0 && top >= 0 && across > 0 && down > 0 && left + across <= w && top + down <= h)) continue;
    if (in[3].present() && n % masks >= in[3][image]) continue;

    std::vector<double> map(h * w);
    for (Index i = 0; i < h * w; ++i) {
      if (!coefficients.present()) map[i] = maps[n * h * w + i];
      for (Index e = 0; coefficients.present() && e < planes; ++e)
        map[i] += coefficients[n * planes + e] * maps[(image * planes + e) * h * w + i];
    }
    std::array<double, 4> box{0, 0, 1.0 * width, 1.0 * height};
    for (Index i = 0; i < 4 && boxes.present(); ++i) box[i] = boxes[n * 4 + i];
    for (Index i = 0; i < height * width; ++i) {
      const Index x = i % width;
      const Index y = i / width;
      if (!(x >= box[0] && y >= box[1] && x < box[2] && y < box[3])) continue;
      const Tap column = tap_of(x, 1.0 * width, left, across);
      const Tap row = tap_of(y, 1.0 * height, top, down);
      const auto along = [&](Index at) {
        const auto value = [&](Index j) {
          return map[std::clamp<Index>(at, 0, h - 1) * w + std::clamp<Index>(j, 0, w - 1)];
        };
        return (1 - column.share) * value(column.before) + column.share * value(column.after);
      };
      logits[n * height * width + i] = (1 - row.share) * along(row.before) + row.share * along(row.after);
    }
  }
  return logits;
}

std::vector<Expected> instance_masks(const Attributes& attributes, const std::vector<Array>& in) {
  const std::vector<double> logits = mask_logits(attributes, in);
  Expected masks(number(attributes, "dtype") == 0 ? kBool : kF16, shape_of_masks(attributes, in));
  for (Index i = 0; i < std::ssize(logits); ++i) {
    const bool is_open = logits[i] != 0 && std::abs(logits[i]) < 1e-4;
    masks.set(i, is_open ? 0.5 : logits[i] > 0, is_open ? 0.5 : 0);
  }
  return {masks};
}

std::vector<Expected> mask_runs(const Attributes& attributes, const std::vector<Array>& in) {
  const std::vector<double> logits = mask_logits(attributes, in);
  const auto height = static_cast<Index>(attributes.at("size")[0]);
  const auto width = static_cast<Index>(attributes.at("size")[1]);
  std::vector<double> counts;
  std::vector<double> starts{0};
  for (Index first = 0; first < std::ssize(logits); first += height * width) {
    counts.push_back(0);
    bool set = false;
    for (Index i = 0; i < height * width; ++i) {
      if (set != (logits[first + i % height * width + i / height] > 0)) {
        set = !set;
        counts.push_back(0);
      }
      ++counts.back();
    }
    starts.push_back(static_cast<double>(counts.size()));
  }
  return {Expected(Array::of(kI32, {std::ssize(counts)}, counts)),
          Expected(Array::of(kI32, {std::ssize(starts)}, starts))};
}

}  // namespace perceptops::test::reference::masks
