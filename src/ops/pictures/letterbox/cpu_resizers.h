#pragma once

#include "ops/pictures/letterbox/cpu_rows.h"

// A resizer makes the rows of one picture's window, fastest from top to bottom. resize() writes pitch() bytes
// for one channel after another.
namespace perceptops::letterbox {

class OpenCvResizer {
 public:
  /// The picture's first `channels` are resized.
  OpenCvResizer(const CpuKernels& kernels, const Picture& picture, int channels, const Canvas& canvas,
                const Window& window)
      : kernels_(kernels),
        height_(picture.height),
        row_stride_(picture.row_stride),
        scale_(opencv::scale_of(picture.height, window.height)),
        ties_go_to_even_(opencv::ties_go_to_even(picture, window, canvas.channels)),
        source_(picture, channels, 1, 0),
        columns_(source_.columns(window.width, 1)),
        rows_(2, channels * columns_.count) {
    const double scale = opencv::scale_of(picture.width, window.width);
    for (std::int32_t x = 0; x < window.width; ++x) {
      const opencv::Tap tap = opencv::tap_of(x, scale, picture.width, true);
      columns_.offsets[x] = tap.first * columns_.pixel_bytes;
      columns_.weights[x] = tap.first_weight;
      columns_.weights[columns_.count + x] = tap.second_weight;
    }
  }

  [[nodiscard]] std::int64_t pitch() const { return columns_.count; }

  void resize(std::int32_t y, std::uint8_t* bytes) {
    const opencv::Tap tap = opencv::tap_of(y, scale_, height_, false);
    const std::int64_t ahead =
        (opencv::tap_of(y + 1, scale_, height_, false).first - tap.first) * row_stride_;
    const std::int32_t* first = row(tap.first, ahead);
    const std::int32_t* second = tap.second_weight == 0 ? first : row(tap.second, ahead);
    kernels_.opencv_down(first, second, tap, ties_go_to_even_, columns_.channels * columns_.count, bytes);
  }

 private:
  const std::int32_t* row(std::int32_t y, std::int64_t ahead) {
    return rows_.get(
        y, [&](std::int32_t* resized) { kernels_.opencv_across(source_[y], ahead, columns_, resized); });
  }

  CpuKernels kernels_;
  std::int32_t height_;
  std::int64_t row_stride_;
  double scale_;
  bool ties_go_to_even_;
  SourceRows source_;
  Columns columns_;
  RowCache<std::int32_t> rows_;
};

class PillowResizer {
 public:
  PillowResizer(const CpuKernels& kernels, const Picture& picture, int channels, const Canvas& canvas,
                const Window& window)
      : kernels_(kernels),
        across_(picture.width, window.width),
        down_(picture.height, window.height),
        vertical_first_(pillow::is_vertical_first(canvas.resample, picture, window)),
        source_(picture, channels, vertical_first_ ? down_.longest() : 1, across_.longest()),
        columns_(source_.columns(window.width, ceil_div(across_.longest(), 2))),
        narrowed_(down_.longest(), channels * columns_.count),
        blended_(vertical_first_ ? source_.length() : 0),
        weights_(down_.longest()) {
    std::int32_t longest = 0;
    for (std::int32_t x = 0; x < window.width; ++x) {
      const pillow::Span span = across_.weigh(
          x, [&](std::int32_t n, std::int32_t weight) { columns_.weights[n * columns_.count + x] = weight; });
      columns_.offsets[x] = span.first * columns_.pixel_bytes;
      longest = std::max(longest, span.count);
    }
    columns_.pairs = ceil_div(longest, 2);
  }

  [[nodiscard]] std::int64_t pitch() const { return columns_.count; }

  void resize(std::int32_t y, std::uint8_t* bytes) {
    const pillow::Span span =
        down_.weigh(y, [&](std::int32_t n, std::int32_t weight) { weights_[n] = weight; });
    rows_.clear();
    for (std::int32_t row = span.first; row < span.first + span.count; ++row)
      rows_.push_back(vertical_first_ ? source_[row] : narrowed(row));
    if (vertical_first_) {
      kernels_.pillow_down(rows_, weights_.data(), source_.length() - cpu::kMaxLanes, blended_.data());
      kernels_.pillow_across(blended_.data(), columns_, bytes);
    } else {
      kernels_.pillow_down(rows_, weights_.data(), columns_.channels * columns_.count, bytes);
    }
  }

 private:
  const std::uint8_t* narrowed(std::int32_t y) {
    return narrowed_.get(y, [&](std::uint8_t* row) { kernels_.pillow_across(source_[y], columns_, row); });
  }

  CpuKernels kernels_;
  pillow::Filter across_, down_;
  bool vertical_first_;
  SourceRows source_;
  Columns columns_;
  RowCache<std::uint8_t> narrowed_;
  std::vector<std::uint8_t> blended_;
  std::vector<std::int32_t> weights_;
  std::vector<const std::uint8_t*> rows_;
};

}  // namespace perceptops::letterbox
