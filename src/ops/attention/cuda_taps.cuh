#pragma once

#include "cuda/collectives.cuh"
#include "cuda/vectors.cuh"
#include "ops/attention/rules.h"

// The geometry of one sample, which attention and its gradient share.
namespace perceptops::attention {

inline constexpr int kCorners = 4;
inline constexpr int kOutside = -1;

struct Sample {
  float x, y, weight;
};

__device__ inline Sample load_sample(const Sampling& p, std::int64_t index) {
  return {load_float(p.locations, p.location_type, 2 * index),
          load_float(p.locations, p.location_type, 2 * index + 1),
          load_float(p.weights, p.weight_type, index)};
}

/// The four pixels around a sample, row by row, and how far it lies from the first towards the last.
struct Taps {
  int pixels[kCorners] = {kOutside, kOutside, kOutside, kOutside};
  float right = 0;
  float down = 0;

  Taps() = default;

  __device__ Taps(const Sample& sample, const Level& level) {
    const float x = fmaf(sample.x, static_cast<float>(level.width), -0.5F);
    const float y = fmaf(sample.y, static_cast<float>(level.height), -0.5F);
    const bool near = x >= -1 && y >= -1 && x < level.width && y < level.height;  // not so for NaN
    const float left = near ? floorf(x) : 0;
    const float top = near ? floorf(y) : 0;
    right = near ? x - left : 0;
    down = near ? y - top : 0;
#pragma unroll
    for (int corner = 0; corner < kCorners; ++corner) {
      const unsigned column = static_cast<int>(left) + corner % 2;
      const unsigned row = static_cast<int>(top) + corner / 2;
      const bool inside = near && column < level.width && row < level.height;
      pixels[corner] = inside ? static_cast<int>(level.start + row * level.width + column) : kOutside;
    }
  }

  [[nodiscard]] __device__ float share_across(int corner) const {
    return corner % 2 != 0 ? right : 1 - right;
  }
  [[nodiscard]] __device__ float share_down(int corner) const { return corner / 2 != 0 ? down : 1 - down; }
};

}  // namespace perceptops::attention
