// Where many samples crowd on a part of a map, the cuts follow a histogram of some of them, so that this part
// gets more blocks. Elsewhere the histogram's noise would cost a tenth of the time, and the even cuts stay.

#include "ops/attention/backward/cuda_cuts.cuh"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/attention/cuda_taps.cuh"

namespace perceptops::attention_backward {
namespace {

constexpr int kThreads = cuda::kMaxThreads;
constexpr int kMaxBands = kThreads - 1;
constexpr int kBinsPerThread = 4;
constexpr unsigned kBins = kBinsPerThread * kThreads;

/// Two of an encoder's bands then have 40 of the counted samples, and their cost is known to about a sixth.
/// So noise does not make them seem kCrowded times as dense as they are.
constexpr int kSamplesPerThread = 2;
constexpr float kCrowded = 2.5F;

/// A plane with fewer samples is done in 8 rounds even by one block for each of four levels.
constexpr std::int64_t kMinCountedSamples = 8 * 4 * kMaxEntries / 2;

/// Counts every `stride`-th sample of one plane, in bins of 2^`bin_bits` pixels.
///
/// It runs beside the kernel before it, whose results it does not read. That kernel has awaited the inputs,
/// and the last reader of `cuts`.
__global__ __launch_bounds__(kThreads) void cut_by_histogram(const __grid_constant__ Problem p,
                                                             unsigned stride, int bin_bits, unsigned bands,
                                                             unsigned* cuts) {
  __shared__ BandLevel levels[kMaxBandedLevels];
  __shared__ unsigned costs[kBins + 1];
  __shared__ unsigned totals[cuda::kWarp];
  __shared__ float even_costs[kThreads];
  cuda::admit_next_kernel();
  __threadfence();  // L1 may hold the inputs' earlier contents
  unsigned* own_costs = costs + threadIdx.x * kBinsPerThread;
  for (int i = 0; i < kBinsPerThread; ++i)
    own_costs[i] = (threadIdx.x * kBinsPerThread + i) << bin_bits < p.pixels ? 1U << bin_bits : 0;
  load_levels(p, levels);

  const std::int64_t first_row =
      std::int64_t{blockIdx.x / p.heads} * p.queries * p.heads + blockIdx.x % p.heads;
#pragma unroll 1
  for (unsigned place = threadIdx.x * stride; place < p.queries * p.samples; place += kThreads * stride) {
    const unsigned sample = place % p.samples;
    const attention::Level level = level_of(p, level_of_sample(p, sample));
    const attention::Taps taps(load_sample(p, (first_row + place / p.samples * p.heads) * p.samples + sample),
                               level, p.discrete);
    for (const int pixel : {max(taps.pixels[0], taps.pixels[1]), max(taps.pixels[2], taps.pixels[3])}) {
      if (pixel != attention::kOutside) atomicAdd(&costs[pixel >> bin_bits], stride);
    }
  }
  __syncthreads();

  // Each bin's cost becomes that of all before it.
  unsigned own = 0;
  for (int i = 0; i < kBinsPerThread; ++i) own += own_costs[i];
  auto [before, total] = cuda::Team{kThreads}.prefix(own, totals);
  for (int i = 0; i < kBinsPerThread; ++i) {
    const unsigned cost = own_costs[i];
    own_costs[i] = before;
    before += cost;
  }
  if (threadIdx.x == 0) costs[kBins] = total;
  __syncthreads();

  unsigned cut = p.pixels;
  if (threadIdx.x < bands) {
    const unsigned wanted = total / bands * threadIdx.x;
    unsigned bin = 0;
    for (unsigned step = kBins / 2; step > 0; step /= 2) bin += costs[bin + step] <= wanted ? step : 0;
    const float share = __fdividef(wanted - costs[bin], costs[bin + 1] - costs[bin]);
    cut = min((bin << bin_bits) + static_cast<unsigned>(share * static_cast<float>(1U << bin_bits)), cut);
  }
  even_costs[threadIdx.x] = even_cost_before(p, levels, cut);
  __syncthreads();
  const bool crowded = __syncthreads_or(
      threadIdx.x + 2 <= bands &&
      (even_costs[threadIdx.x + 2] - even_costs[threadIdx.x]) * kCrowded * bands < 2 * even_costs[bands]);
  if (threadIdx.x <= bands) cuts[blockIdx.x * (bands + 1) + threadIdx.x] = crowded ? cut : kEvenCut;
  cuda::await_previous_kernel();  // so that whoever awaits this kernel has awaited that one
}

/// Bands of one round each, in whole waves of blocks. But each band reads all its level's keys, so a level
/// has only so many, unless its pixels need more.
std::int64_t bands_per_plane(const Problem& p, const cuda::Launcher& launch) {
  constexpr double kBandCost = 0.9 * kMaxEntries;
  // The best of 12 to 48 for an encoder on an H200.
  constexpr int kBandsPerLevel = 24;
  const double cost = 2.0 * p.queries * p.samples + p.pixels;
  const double most = std::max<double>(kBandsPerLevel * p.levels, 1.0 * p.pixels / kMaxCountedKeys);
  const std::int64_t planes = p.batch * p.heads;
  const std::int64_t wave = kBandsPerMultiprocessor * launch.multiprocessors();
  const std::int64_t waves =
      std::max<std::int64_t>(std::llround(std::min(cost / kBandCost, most) * planes / wave), 1);
  return std::clamp<std::int64_t>(waves * wave / planes, 1, std::min(p.pixels, kMaxBands));
}

}  // namespace

std::int64_t cut_words(const Problem& p) {
  return std::int64_t{p.queries} * p.samples < kMinCountedSamples ? 0 : kMaxBands + 1;
}

Cuts cut_planes(const Problem& p, unsigned* room, const cuda::Launcher& launch) {
  const std::int64_t bands = bands_per_plane(p, launch);
  if (cut_words(p) == 0) return {cuda::Divisor(bands), nullptr};
  unsigned stride = ceil_div(p.queries * p.samples, kSamplesPerThread * kThreads);
  while (std::gcd(stride, p.samples) != 1) ++stride;  // so that it takes each of a row's samples in turn
  launch(cut_by_histogram, {p.batch * p.heads, kThreads}, p, stride, std::bit_width((p.pixels - 1) / kBins),
         bands, room);
  return {cuda::Divisor(bands), room};
}

}  // namespace perceptops::attention_backward
