#pragma once

#include <array>
#include <cstdint>

#include "core/errors.h"

namespace perceptops::pictures {

/// Of an output, and of a map of logits.
inline constexpr std::int64_t kMaxSide = 1 << 16;
inline constexpr std::int64_t kMaxPixels = 1 << 30;

inline void check_size(const std::array<std::int32_t, 2>& size) {
  const auto [height, width] = size;
  if (height < 1 || width < 1 || height > kMaxSide || width > kMaxSide ||
      std::int64_t{height} * width > kMaxPixels) {
    reject("size", text("a height and a width from 1 to ", kMaxSide, ", and at most 2^30 pixels"),
           list_text(size));
  }
}

}  // namespace perceptops::pictures
