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

/// The first pixel of a band, by that cost. One warp searches.
__device__ inline unsigned even_cut(const Problem& p, const BandLevel* levels, unsigned band,
                                    unsigned bands) {
  static_assert(kMaxDeterministicBandedPixels <= 1 << 20);
  if (band == bands) return p.pixels;
  const float wanted = __fdividef(even_cost_before(p, levels, p.pixels), bands) * static_cast<float>(band);
  unsigned first = 0;
#pragma unroll 1
  for (unsigned step = p.pixels < 1 << 15 ? 1 << 10 : 1 << 15; step > 0; step /= cuda::kWarp) {
    const unsigned pixel = first + (cuda::lane_index() + 1) * step - 1;
    first += step * __popc(__ballot_sync(cuda::kAllLanes,
                                         pixel < p.pixels && even_cost_before(p, levels, pixel) < wanted));
  }
  return first;
}

}  // namespace perceptops::attention_backward
