#pragma once

#include "ops/attention/cuda_taps.cuh"

// A sample's four pixels and weights for the gather, with no branch: a corner outside the map becomes a
// pixel inside, with weight 0.
namespace perceptops::attention {

/// One side of a level.
struct Side {
  float size;  ///< NaN for an empty level, which makes every share 0.
  unsigned last;

  Side() = default;
  __device__ explicit Side(int pixels) {
    size = pixels > 0 ? static_cast<float>(pixels) : float_from_bits(~0U);
    last = max(pixels - 1, 0);
  }
};

struct alignas(16) Map {
  Side x, y;
  unsigned start;
  unsigned width;

  // Only reference boxes use these.
  float points = 0;
  float stretch = 0;  ///< offset_scale / points.

  Map() = default;
  __device__ explicit Map(const Level& level)
      : x(level.width), y(level.height), start(level.start), width(level.width) {}
};

/// The two pixels along one side, and their shares.
struct Span {
  unsigned first;
  float first_share, second_share;

  __device__ Span(float place, Side side) {
    // Both the conversion and the saturation take NaN to 0.
    first = min(__float2uint_rd(place), side.last);

    const float offset = place - static_cast<float>(first);
    first_share = __saturatef(1 - fabsf(offset));
    second_share = first < side.last ? __saturatef(offset) : 0;
  }
};

/// Two pairs of pixels that follow each other in the value.
struct Corners {
  uint2 pixels;  ///< The first of each pair.
  float4 weights;

  /// The sample is in pixels, as place_of() gives them. No pair starts past `last_pair`.
  __device__ Corners(const Sample& sample, const Map& map, unsigned last_pair) {
    const Span x(sample.x, map.x);
    const Span y(sample.y, map.y);
    const unsigned top = map.start + y.first * map.width + x.first;
    const unsigned bottom = top + (y.first < map.y.last ? map.width : 0);
    const auto pair_weights = [&](unsigned pixel, float weight) {
      const float first = weight * x.first_share;
      return pixel <= last_pair ? float2{first, weight * x.second_share} : float2{0, first};
    };
    const float2 above = pair_weights(top, sample.weight * y.first_share);
    const float2 below = pair_weights(bottom, sample.weight * y.second_share);
    pixels = {min(top, last_pair), min(bottom, last_pair)};
    weights = {above.x, above.y, below.x, below.y};
  }
};

}  // namespace perceptops::attention
