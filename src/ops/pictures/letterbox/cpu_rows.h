#pragma once

#include <vector>

#include "ops/pictures/letterbox/cpu_kernels.h"

namespace perceptops::letterbox {

/// Keeps the latest rows that were made. Any `slots` rows in a run stay valid together.
template <class T>
class RowCache {
 public:
  RowCache(std::int64_t slots, std::int64_t length) : length_(length), held_(slots, -1) {}

  template <class Make>
  const T* get(std::int32_t y, const Make& make) {
    if (values_.empty()) values_.resize(held_.size() * length_);
    const std::size_t slot = y % held_.size();
    T* row = &values_[slot * length_];
    if (held_[slot] != y) make(row);
    held_[slot] = y;
    return row;
  }

 private:
  std::int64_t length_;
  std::vector<std::int32_t> held_;
  std::vector<T> values_;
};

/// A picture's rows as the kernels need them: pixels at most 4 bytes apart, and room to read past the end.
/// Most are read where they lie, and the others are copied.
class SourceRows {
 public:
  /// `slots` rows are needed at a time, and `spare_pixels` are read past the last one.
  SourceRows(const Picture& picture, int channels, std::int64_t slots, std::int64_t spare_pixels)
      : picture_(picture),
        channels_(channels),
        packed_(picture.channel_stride == 1 && picture.column_stride >= channels &&
                picture.column_stride <= kMaxChannels),
        pixel_bytes_(packed_ ? static_cast<int>(picture.column_stride) : channels),
        length_((picture.width + spare_pixels) * pixel_bytes_ + cpu::kMaxLanes),
        copies_(slots, length_) {}

  [[nodiscard]] std::int64_t length() const { return length_; }

  /// With no offset or weight set yet.
  [[nodiscard]] Columns columns(std::int32_t width, std::int64_t pairs) const {
    const std::int64_t count = ceil_div(width, cpu::kMaxLanes) * cpu::kMaxLanes;
    return {channels_,
            pixel_bytes_,
            count,
            pairs,
            std::vector<std::int32_t>(count),
            std::vector<std::int32_t>(2 * pairs * count)};
  }

  const std::uint8_t* operator[](std::int32_t y) {
    const std::uint8_t* row = picture_.data + y * picture_.row_stride;
    if (packed_ && y * picture_.row_stride + length_ <= picture_.extent(channels_)) return row;
    return copies_.get(y, [&](std::uint8_t* copy) {
      for (int c = 0; c < channels_; ++c) {
        for (std::int64_t x = 0; x < picture_.width; ++x)
          copy[x * pixel_bytes_ + c] = row[x * picture_.column_stride + c * picture_.channel_stride];
      }
    });
  }

 private:
  Picture picture_;
  int channels_;
  bool packed_;
  int pixel_bytes_;
  std::int64_t length_;
  RowCache<std::uint8_t> copies_;
};

}  // namespace perceptops::letterbox
