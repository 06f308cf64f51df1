#pragma once

#include "cuda/collectives.cuh"
#include "cuda/vectors.cuh"
#include "ops/attention/rules.h"

// The geometry of one sample, which attention and its gradient share.
namespace perceptops::attention {

inline constexpr int kCorners = 4;
inline constexpr int kOutside = -1;

/// The pixel that a discrete sample reads along a side, or NaN for none.
__device__ inline float nearest_pixel(float location, float extent) {
  const float stated = location * extent + 0.5F;
  return stated != stated ? stated : fminf(fmaxf(truncf(stated), 0), extent - 1);
}

/// A location in pixels, with the first pixel's centre at 0.
__device__ inline float place_of(float location, float extent, bool discrete) {
  return discrete ? nearest_pixel(location, extent) : fmaf(location, extent, -0.5F);
}

/// The four pixels around a sample, row by row, and how far it lies from the first towards the last.
struct Taps {
  int pixels[kCorners] = {kOutside, kOutside, kOutside, kOutside};
  float right = 0;
  float down = 0;

  Taps() = default;

  __device__ Taps(const Sample& sample, const Level& level, bool discrete) {
    const float x = place_of(sample.x, static_cast<float>(level.width), discrete);
    const float y = place_of(sample.y, static_cast<float>(level.height), discrete);
    const bool near = x >= -1 && y >= -1 && x < level.width && y < level.height;  // not so for NaN
    const float left = near ? floorf(x) : 0;
    const float top = near ? floorf(y) : 0;
    right = near ? x - left : 0;
    down = near ? y - top : 0;
#pragma unroll
    for (int corner = 0; corner < kCorners; ++corner) {
      const unsigned column = static_cast<int>(left) + corner % 2;
      const unsigned row = static_cast<int>(top) + corner / 2;
      const bool inside = near && column < level.width && row < level.height && (corner == 0 || !discrete);
      pixels[corner] = inside ? static_cast<int>(level.start + row * level.width + column) : kOutside;
    }
  }

  [[nodiscard]] __device__ float share_across(int corner) const {
    return corner % 2 != 0 ? right : 1 - right;
  }
  [[nodiscard]] __device__ float share_down(int corner) const { return corner / 2 != 0 ? down : 1 - down; }
};

}  // namespace perceptops::attention
