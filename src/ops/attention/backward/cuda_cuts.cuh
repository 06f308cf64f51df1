#pragma once

#include "cuda/collectives.cuh"
#include "cuda/divisor.cuh"
#include "ops/attention/backward/cuda_bands.cuh"
#include "ops/attention/rules.h"

// Where the planes are cut into bands. All bands should cost about the same, and on an H100 a pixel costs
// what an entry does. Only the device knows the levels, so the host only counts the bands.
namespace perceptops::attention_backward {

inline constexpr unsigned kEvenCut = ~0U;

struct Cuts {
  cuda::Divisor bands;  ///< Of each plane.

  /// For each plane, the first pixel of each band, and the end. Null, or kEvenCut, leaves them to even_cut().
  const unsigned* pixels;
};

/// Enqueues what it takes, right after differentiate_samples(). `room` has cut_words() for each plane.
Cuts cut_planes(const Problem& p, unsigned* room, const cuda::Launcher& launch);
std::int64_t cut_words(const Problem& p);

struct BandLevel {
  unsigned start, pixels, width;
  float entries_per_pixel;
  unsigned first_sample, samples;  ///< Among a plane's splats.
};

/// Fills shared memory, and ends with a barrier.
__device__ inline void load_levels(const Problem& p, BandLevel* levels) {
  if (threadIdx.x < p.levels) {
    const attention::Level level = level_of(p, threadIdx.x);
    const unsigned pixels = level.height * level.width;
    const unsigned samples = p.queries * points_of(p, threadIdx.x);
    levels[threadIdx.x] = {.start = static_cast<unsigned>(level.start),
                           .pixels = pixels,
                           .width = static_cast<unsigned>(level.width),
                           .entries_per_pixel = __fdividef(2 * samples, max(pixels, 1)),
                           .first_sample = Splats::padded_queries(p) * first_sample_of(p, threadIdx.x),
                           .samples = samples};
  }
  __syncthreads();
}

/// The cost of the pixels before this one, if samples cover their levels evenly.
__device__ inline float even_cost_before(const Problem& p, const BandLevel* levels, unsigned pixel) {
  auto cost = static_cast<float>(pixel);
#pragma unroll 4
  for (int i = 0; i < p.levels; ++i) {
    const BandLevel& level = levels[i];
    cost += static_cast<float>(min(max(pixel, level.start) - level.start, level.pixels)) *
            level.entries_per_pixel;
  }
  return cost;
}

/// The first pixel of a band, by that cost. It is linear between the levels' ends, of which each lane of a
/// warp tries two.
__device__ inline unsigned even_cut(const Problem& p, const BandLevel* levels, unsigned band,
                                    unsigned bands) {
  if (band == bands) return p.pixels;
  const BandLevel& level = levels[min(cuda::lane_index(), p.levels - 1)];
  const unsigned ends[] = {level.start, level.start + level.pixels};
  const float costs[] = {even_cost_before(p, levels, ends[0]), even_cost_before(p, levels, ends[1])};
  const float total = even_cost_before(p, levels, p.pixels);
  const float wanted = __fdividef(total, bands) * static_cast<float>(band);

  unsigned low = 0, high = p.pixels;
  float low_cost = 0, high_cost = total;
#pragma unroll
  for (const int i : {0, 1}) {
    if (costs[i] <= wanted) {
      low = max(low, ends[i]);
      low_cost = fmaxf(low_cost, costs[i]);
    } else {
      high = min(high, ends[i]);
      high_cost = fminf(high_cost, costs[i]);
    }
  }
  low = cuda::warp_max(low);
  high = ~cuda::warp_max(~high);
  // The bits of positive floats are in their order.
  low_cost = float_from_bits(cuda::warp_max(bits_of(low_cost)));
  high_cost = float_from_bits(~cuda::warp_max(~bits_of(high_cost)));
  const float share = __fdividef(wanted - low_cost, high_cost - low_cost);
  return min(low + static_cast<unsigned>(share * static_cast<float>(high - low)), high);
}

}  // namespace perceptops::attention_backward
