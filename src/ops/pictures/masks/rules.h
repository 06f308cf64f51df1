#pragma once

#include <algorithm>
#include <cmath>

#include "ops/pictures/masks/problem.h"

// What decides a pixel, for both devices and both operators. The logits are resized along the rows first.
// Between two rows of a map a column then changes its sign at most once, also after rounding.
namespace perceptops::masks {

/// A window may pass the maps' edge by what float32 rounds off. NaN is not inside.
PERCEPTOPS_SHARED bool is_inside(const Window& window, std::int64_t height, std::int64_t width) {
  const auto fits = [](float start, float length, float side) {
    const float slack = side * 0x1p-20F;
    return start >= -slack && length > 0 && start + length <= side + slack;
  };
  return fits(window.left, window.width, static_cast<float>(width)) &&
         fits(window.top, window.height, static_cast<float>(height));
}

struct Range {
  std::int32_t begin, end;

  [[nodiscard]] PERCEPTOPS_SHARED std::int32_t size() const { return end - begin; }
  [[nodiscard]] PERCEPTOPS_SHARED bool empty() const { return end <= begin; }
  [[nodiscard]] PERCEPTOPS_SHARED Range within(const Range& other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

/// Where the output's pixels lie on the maps, along one axis. Cell i reaches from the map's value i to the
/// next. Positions have a fixed point, which is more precise than float32 and needs no double for each pixel.
class Axis {
 public:
  Axis() = default;

  /// As if the window were cut out first: positions stay between the centres of its outermost values.
  PERCEPTOPS_SHARED Axis(double start, double length, std::int32_t side, std::int32_t pixels) {
    const auto fixed = [](double position) { return static_cast<std::int64_t>(rint(position * kOne)); };
    const auto on_map = [&](double position) { return fixed(std::clamp(position, 0.0, side - 1.0)); };
    const double scale = length / pixels;
    const double middle = start + (length - 1) / 2;
    origin_ = fixed(start + scale / 2 - 0.5) + (1 << (kUnusedBits - 1));
    step_ = std::max<std::int64_t>(fixed(scale), 1);
    low_ = on_map(std::min(start, middle));
    high_ = on_map(std::max(start + length - 1, middle));
  }

  [[nodiscard]] PERCEPTOPS_SHARED std::int32_t cell(std::int32_t pixel) const {
    return static_cast<std::int32_t>(position(pixel) >> kFractionBits);
  }

  /// How far into its cell a pixel lies. It is below 1.
  [[nodiscard]] PERCEPTOPS_SHARED float fraction(std::int32_t pixel) const {
    return static_cast<float>(static_cast<std::int32_t>(position(pixel) >> kUnusedBits) & 0xFFFFFF) *
           0x1p-24F;
  }

  /// The map's value at the start of a cell. The last cell ends where it starts, so nothing past the window
  /// is read.
  [[nodiscard]] PERCEPTOPS_SHARED std::int32_t value_at(std::int32_t cell) const {
    return std::min(cell, static_cast<std::int32_t>((high_ + kOne - 1) >> kFractionBits));
  }

  /// The first of some pixels that lies in this cell or a later one; else their end.
  [[nodiscard]] PERCEPTOPS_SHARED std::int32_t first_from(std::int32_t number, const Range& pixels) const {
    if (number <= cell(pixels.begin)) return pixels.begin;
    if (number > cell(pixels.end - 1)) return pixels.end;
    return static_cast<std::int32_t>(ceil_div(number * kOne - origin_, step_));
  }

  /// The cells in which some pixels lie, and those between them.
  [[nodiscard]] PERCEPTOPS_SHARED Range cells(const Range& pixels) const {
    return {cell(pixels.begin), cell(pixels.end - 1) + 1};
  }

 private:
  static constexpr int kFractionBits = 40;
  static constexpr int kUnusedBits = kFractionBits - 24;
  static constexpr std::int64_t kOne = std::int64_t{1} << kFractionBits;

  [[nodiscard]] PERCEPTOPS_SHARED std::int64_t position(std::int32_t pixel) const {
    return std::min(std::max(origin_ + pixel * step_, low_), high_);
  }

  std::int64_t origin_, step_, low_, high_;
};

/// One mask: where its pixels may be set, and where their logits come from.
struct Instance {
  std::int64_t image;
  std::int32_t mask;
  Range columns, rows;  ///< Both are 0 to 0 if either is empty.
  Axis across, down;

  /// The element of the maps at which the first plane that it reads starts.
  [[nodiscard]] PERCEPTOPS_SHARED std::int64_t first_element(const Scene& scene) const {
    return (image * scene.planes + (scene.weighted ? 0 : mask)) * scene.map_height * scene.map_width;
  }
};

/// The pixels from `low` up to, and without, `high`.
PERCEPTOPS_SHARED Range pixels_between(float low, float high, std::int32_t side) {
  if (!(low < high)) return {};
  const auto pixel = [&](float edge) {
    return static_cast<std::int32_t>(ceilf(std::clamp(edge, 0.0F, static_cast<float>(side))));
  };
  return {pixel(low), pixel(high)};
}

PERCEPTOPS_SHARED Instance instance_of(const Scene& scene, std::int64_t number) {
  const std::int64_t image = static_cast<std::uint32_t>(number) / static_cast<std::uint32_t>(scene.masks);
  const auto mask = static_cast<std::int32_t>(number - image * scene.masks);
  Instance instance{};
  instance.image = image;
  instance.mask = mask;
  instance.columns = {0, scene.width};
  instance.rows = {0, scene.height};
  if (scene.boxes.data != nullptr) {
    const auto edge = [&](int i) { return scene.boxes.at(image, mask, i); };
    instance.columns = pixels_between(edge(0), edge(2), scene.width);
    instance.rows = pixels_between(edge(1), edge(3), scene.height);
  }
  const Window window = scene.windows != nullptr ? scene.windows[image] : scene.window;
  if (instance.columns.empty() || instance.rows.empty() ||
      (scene.count != nullptr && mask >= scene.count[image]) ||
      !is_inside(window, scene.map_height, scene.map_width)) {
    instance.columns = instance.rows = {};
    return instance;
  }
  instance.across = Axis(window.left, window.width, scene.map_width, scene.width);
  instance.down = Axis(window.top, window.height, scene.map_height, scene.height);
  return instance;
}

/// Logits are kept below this, so that an infinite one keeps its sign through the blends. NaN stays NaN.
inline constexpr float kMaxLogit = 1e30F;

PERCEPTOPS_SHARED float bounded(float logit) {
  return logit > kMaxLogit ? kMaxLogit : logit < -kMaxLogit ? -kMaxLogit : logit;
}

PERCEPTOPS_SHARED float blend(float a, float b, float fraction) { return a + fraction * (b - a); }

/// Follows a column through the `rows` of one cell, between whose ends it has these logits. `set` is the
/// state of the pixel above, and becomes the last one's. Calls change(y) for each pixel that differs from the
/// one above.
template <class Change>
PERCEPTOPS_SHARED void follow(const Axis& down, const Range& rows, float upper, float lower, bool& set,
                              Change&& change) {
  const auto differs = [&](std::int32_t y) { return (blend(upper, lower, down.fraction(y)) > 0) != set; };
  if (rows.empty()) return;
  if (differs(rows.begin)) {
    set = !set;
    change(rows.begin);
  }
  std::int32_t same = rows.begin;
  std::int32_t other = rows.end - 1;
  if (!differs(other)) return;
  while (other - same > 1) {
    const std::int32_t middle = (same + other) / 2;
    const bool is_past = differs(middle);
    other = is_past ? middle : other;
    same = is_past ? same : middle;
  }
  set = !set;
  change(other);
}

}  // namespace perceptops::masks
