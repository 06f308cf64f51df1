#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/backend.h"
#include "core/scalar.h"
#include "core/workspace.h"
#include "perceptops/letterbox.h"

namespace perceptops::letterbox {

inline constexpr int kMaxChannels = 4;

struct Window {
  std::int32_t left, top, width, height;
};

/// Strides are in bytes.
struct Picture {
  const std::uint8_t* data;
  std::int32_t height, width;
  std::int64_t row_stride, column_stride, channel_stride;

  /// The bytes from its first to its last, all of which may be read.
  [[nodiscard]] PERCEPTOPS_SHARED std::int64_t extent(int channels) const {
    return (height - 1) * row_stride + (width - 1) * column_stride + (channels - 1) * channel_stride + 1;
  }
};

/// The pictures of one input.
struct Stack {
  explicit Stack(const Input& images);

  [[nodiscard]] Picture operator[](std::int64_t i) const {
    Picture picture = first;
    picture.data += i * stride;
    return picture;
  }

  Picture first{};
  std::int64_t count = 1;
  std::int64_t stride = 0;
};

/// The output's pixels, and how they are made. Its channels are numbered as the pictures' are.
struct Canvas {
  void* data;
  DType dtype;
  std::int32_t channels, height, width;
  Resample resample;
  bool swap_channels;
  std::uint8_t fill;
  std::array<float, kMaxChannels> mean, deviation;

  /// In elements.
  [[nodiscard]] PERCEPTOPS_SHARED std::int64_t row_start(std::int64_t image, int channel, int y) const {
    return ((image * channels + (swap_channels ? channels - 1 - channel : channel)) * height + y) * width;
  }
};

PERCEPTOPS_SHARED bool is_inside(const Window& window, std::int32_t height, std::int32_t width) {
  return window.left >= 0 && window.top >= 0 && window.width > 0 && window.height > 0 &&
         window.width <= width - window.left && window.height <= height - window.top;
}

/// Rejects what is_inside() does not accept.
void expect_inside(std::string_view argument, const Window& window, std::int32_t height, std::int32_t width);

struct Problem {
  std::span<const Input> images;
  std::int64_t batch;
  Fit fit;
  std::span<const std::int32_t> fixed_windows;  ///< None, one, or one for each picture.
  const Window* given_windows;                  ///< Null, or on the device and not checked.
  Canvas canvas;
  Window* windows;

  /// Where the attributes put a picture.
  [[nodiscard]] Window window_of(std::int64_t image, const Picture& picture) const;
};

/// TensorRT gives a plugin no uint8, so the node takes its pictures as float16 too. They first become bytes
/// here.
struct Narrowed {
  Narrowed(const Problem& p, Workspace& workspace)
      : halves(static_cast<const Float16*>(p.images[0].data)),
        count(p.images[0].dtype == DType::kFloat16 ? element_count(p.images[0].shape) : 0),
        bytes(workspace.take<std::uint8_t>(count)),
        images{bytes, DType::kUInt8, p.images[0].shape} {}

  /// What the kernels read.
  [[nodiscard]] std::span<const Input> or_else(std::span<const Input> given) const {
    return count > 0 ? std::span(&images, 1) : given;
  }

  const Float16* halves;
  std::int64_t count;
  std::uint8_t* bytes;
  Input images;
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::letterbox
