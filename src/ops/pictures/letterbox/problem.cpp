#include "ops/pictures/letterbox/problem.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/strides.h"

namespace perceptops::letterbox {

Stack::Stack(const Input& images) {
  const Shape strides = strides_of(images);
  const int rows = images.shape.rank() - 3;
  first = {.data = static_cast<const std::uint8_t*>(images.data),
           .height = static_cast<std::int32_t>(images.shape[rows]),
           .width = static_cast<std::int32_t>(images.shape[rows + 1]),
           .row_stride = strides[rows],
           .column_stride = strides[rows + 1],
           .channel_stride = images.shape[rows + 2] == 1 ? 1 : strides[rows + 2]};
  if (rows == 0) return;
  count = images.shape[0];
  stride = strides[0];
}

void expect_inside(std::string_view argument, const Window& window, std::int32_t height, std::int32_t width) {
  if (is_inside(window, height, width)) return;
  reject(argument,
         text("(left, top, width, height) with some area, inside the output's width of ", width,
              " and height of ", height),
         list_text(std::array{window.left, window.top, window.width, window.height}));
}

Window Problem::window_of(std::int64_t image, const Picture& picture) const {
  if (!fixed_windows.empty()) {
    const std::int32_t* numbers = fixed_windows.data() + (fixed_windows.size() == 4 ? 0 : image * 4);
    return {numbers[0], numbers[1], numbers[2], numbers[3]};
  }
  if (fit == Fit::kStretch) return {0, 0, canvas.width, canvas.height};
  const double ratio = std::min(1.0 * canvas.height / picture.height, 1.0 * canvas.width / picture.width);
  const auto scaled = [&](std::int32_t side) {
    return std::max(1, static_cast<int>(fit == Fit::kCenter ? std::nearbyint(side * ratio) : side * ratio));
  };
  const std::int32_t width = scaled(picture.width);
  const std::int32_t height = scaled(picture.height);
  if (fit == Fit::kCorner) return {0, 0, width, height};
  return {(canvas.width - width) / 2, (canvas.height - height) / 2, width, height};
}

}  // namespace perceptops::letterbox
