#include "reference/letterbox.h"

#include <algorithm>
#include <array>
#include <cmath>

// One channel at a time. The Python tests hold the kernels against OpenCV and Pillow themselves.
namespace perceptops::test::reference::pictures {
namespace {

using Line = std::vector<int>;
using Plane = std::vector<Line>;

Plane transposed(const Plane& plane) {
  Plane turned(plane[0].size(), Line(plane.size()));
  for (std::size_t y = 0; y < plane.size(); ++y) {
    for (std::size_t x = 0; x < turned.size(); ++x) turned[x][y] = plane[y][x];
  }
  return turned;
}

/// Resizes each row. `combine` gets the two neighbours times their weights.
Plane opencv_pass(const Plane& plane, int to, bool edges_are_whole,
                  const std::function<int(int, int)>& combine) {
  const auto last = static_cast<int>(plane[0].size()) - 1;
  Plane resized(plane.size(), Line(to));
  for (int i = 0; i < to; ++i) {
    auto position = static_cast<float>((i + 0.5) * (1 / (to / (last + 1.0))) - 0.5);
    if (edges_are_whole) position = std::clamp(position, 0.0F, static_cast<float>(last));
    const auto before = static_cast<int>(std::floor(position));
    const float share = position - static_cast<float>(before);
    for (std::size_t y = 0; y < plane.size(); ++y) {
      resized[y][i] =
          combine(plane[y][std::max(before, 0)] * static_cast<int>(std::lrint((1 - share) * 2048)),
                  plane[y][std::min(before + 1, last)] * static_cast<int>(std::lrint(share * 2048)));
    }
  }
  return resized;
}

Plane as_opencv(const Plane& plane, int height, int width, Index channels) {
  if (std::ssize(plane) == 2 * height && std::ssize(plane[0]) == 2 * width) {
    Plane means(height, Line(width));
    for (int y = 0; y < 2 * height; y += 2) {
      for (int x = 0; x < 2 * width; x += 2) {
        const double mean = (plane[y][x] + plane[y][x + 1] + plane[y + 1][x] + plane[y + 1][x + 1]) / 4.0;
        means[y / 2][x / 2] = static_cast<int>(channels == 2 ? std::rint(mean) : std::round(mean));
      }
    }
    return means;
  }
  const Plane narrow = opencv_pass(plane, width, true, [](int a, int b) { return (a + b) / 16; });
  return transposed(opencv_pass(transposed(narrow), height, false,
                                [](int a, int b) { return (a / 65536 + b / 65536 + 2) / 4; }));
}

Plane pillow_pass(const Plane& plane, int to) {
  const auto from = static_cast<int>(plane[0].size());
  const double scale = 1.0 * from / to;
  const double reach = std::max(scale, 1.0);
  Plane resized(plane.size(), Line(to));
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * scale;
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    std::vector<double> weights;
    double total = 0;
    for (int x = first; x < std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from); ++x)
      total += weights.emplace_back(std::max(1 - std::abs((x - centre + 0.5) * (1 / reach)), 0.0));
    for (std::size_t y = 0; y < plane.size(); ++y) {
      double sum = 0;
      for (std::size_t n = 0; n < weights.size(); ++n)
        sum += plane[y][first + n] * std::floor(0.5 + weights[n] / total * 0x1p22);
      resized[y][i] = std::min(static_cast<int>(std::round(sum / 0x1p22)), 255);
    }
  }
  return resized;
}

Plane as_pillow(const Plane& plane, int height, int width, bool is_version_12) {
  const auto down = [&](const Plane& each) { return transposed(pillow_pass(transposed(each), height)); };
  const Index h = std::ssize(plane);
  const Index w = std::ssize(plane[0]);
  if (h > height && (is_version_12 ? h > 100 * w : h - height > 2 * (w - width)))
    return pillow_pass(down(plane), width);
  return down(pillow_pass(plane, width));
}

using Window = std::array<Index, 4>;

Window window_of(const Attributes& attributes, const Array& given, Index image, double h, double w) {
  const double height = attributes.at("size")[0];
  const double width = attributes.at("size")[1];
  const AttributeValue& fixed = attributes.at("window");
  std::array<double, 4> window{0, 0, width, height};
  if (given.present() || !fixed.empty()) {
    for (int i = 0; i < 4; ++i)
      window[i] = given.present() ? given[image * 4 + i] : fixed[(image * 4 + i) % fixed.size()];
  } else if (const double ratio = std::min(height / h, width / w); number(attributes, "fit") == 1) {
    window = {0, 0, std::max(std::floor(w * ratio), 1.0), std::max(std::floor(h * ratio), 1.0)};
  } else if (number(attributes, "fit") == 0) {
    const double across = std::max(std::rint(w * ratio), 1.0);
    const double down = std::max(std::rint(h * ratio), 1.0);
    window = {std::floor((width - across) / 2), std::floor((height - down) / 2), across, down};
  }
  const auto [left, top, across, down] = window;
  if (std::min({left, top, across - 1, down - 1}) < 0 || left + across > width || top + down > height)
    return {};
  Window whole{};
  std::ranges::copy(window, whole.begin());
  return whole;
}

struct Picture {
  const Array* array;
  Index start, height, width;

  [[nodiscard]] Plane plane(Index channel, Index channels) const {
    Plane values(height, Line(width));
    for (Index i = 0; i < height * width; ++i) {
      const double value = (*array)[start + i * channels + channel];
      values[i / width][i % width] = value > 0 ? static_cast<int>(std::round(std::min(value, 255.0))) : 0;
    }
    return values;
  }
};

}  // namespace

std::vector<Expected> letterbox(const Attributes& attributes, const std::vector<Array>& in) {
  const Index channels = *(in[1].shape.end() - 1);
  std::vector<Picture> pictures;
  for (std::size_t i = 1; i < in.size(); ++i) {
    const Index h = *(in[i].shape.end() - 3);
    const Index w = *(in[i].shape.end() - 2);
    for (Index start = 0; start < in[i].size(); start += h * w * channels)
      pictures.push_back({&in[i], start, h, w});
  }
  const auto height = static_cast<Index>(attributes.at("size")[0]);
  const auto width = static_cast<Index>(attributes.at("size")[1]);
  const DType dtype = std::array{kF32, kF16, kBf16, kU8}[integer(attributes, "dtype")];
  Array pixels(dtype, {std::ssize(pictures), channels, height, width});
  Array windows(kI32, {std::ssize(pictures), 4});
  for (Index image = 0; image < std::ssize(pictures); ++image) {
    const Picture& picture = pictures[image];
    const Window window = window_of(attributes, in[0], image, 1.0 * picture.height, 1.0 * picture.width);
    for (int i = 0; i < 4; ++i) windows.set(image * 4 + i, 1.0 * window[i]);
    const auto [left, top, across, down] = window;
    for (Index c = 0; c < channels; ++c) {
      Plane plane = picture.plane(number(attributes, "swap_channels") != 0 ? channels - 1 - c : c, channels);
      if (across > 0)
        plane = number(attributes, "resample") == 0
                    ? as_opencv(plane, down, across, channels)
                    : as_pillow(plane, down, across, number(attributes, "resample") == 2);
      const auto of_channel = [&](const AttributeValue& all) {
        return static_cast<float>(all[c % all.size()]);
      };
      const float mean = of_channel(attributes.at("mean"));
      const float deviation = of_channel(attributes.at("std"));
      const auto fill = static_cast<int>(integer(attributes, "fill"));
      for (Index i = 0; i < height * width; ++i) {
        const Index y = i / width - top;
        const Index x = i % width - left;
        const auto byte = static_cast<float>(y >= 0 && y < down && x >= 0 && x < across ? plane[y][x] : fill);
        pixels.set((image * channels + c) * height * width + i,
                   dtype == kU8 ? byte : (byte - mean) / deviation);
      }
    }
  }
  return {Expected(pixels), Expected(windows)};
}

}  // namespace perceptops::test::reference::pictures
