// Sorts all of an image's candidates with many blocks, none of which waits for another. Each draws the same
// samples, and so cuts the ranks into the same ranges. It counts the candidates above its own range, which
// tells where that goes, and sorts those in it.

#include <algorithm>

#include "ops/boxes/nms/cuda/candidates.cuh"

namespace perceptops::nms {
namespace {

using cuda::BlockSelect;

struct Ranges {
  unsigned stride;   ///< Scores to a sample.
  unsigned samples;  ///< To a range.
  unsigned count;    ///< An image has at most so many.
};

/// The offset looks random, so that no period in the data lines up with the stride.
__device__ unsigned sample_position(unsigned i, unsigned stride) {
  return i * stride + __umulhi((i + 1) * 0x9E3779B1U, stride);
}

__global__ __launch_bounds__(cuda::kMaxThreads) void sort_ranges(const __grid_constant__ Problem p,
                                                                 const __grid_constant__ CudaPlan plan,
                                                                 Ranges ranges) {
  cuda::await_previous_kernel();
  const unsigned image = blockIdx.x / ranges.count;
  const unsigned skipped = blockIdx.x % ranges.count * ranges.samples;
  const ScoreRanks scores(p, plan, p.scores.dtype, image, await_thresholds(p, plan).score);
  const CandidateRanks candidates(scores, Lists{}, image);
  auto* totals = reinterpret_cast<unsigned*>(cuda::shared_memory());
  BlockSelect best(cuda::shared_memory() + cuda::kWarp * sizeof(unsigned));

  const auto samples = cuda::indexed_ranks(scores.size() / ranges.stride, [&](unsigned i) {
    return scores.at(sample_position(i, ranges.stride), scores.highest());
  });
  const unsigned sampled = best.collect(samples, scores.lowest(), scores.highest());
  if (skipped > sampled) return;
  if (sampled > 0) best.sort(sampled, sampled);
  const bool last = skipped + ranges.samples > sampled;
  const Rank lowest = last ? scores.lowest() : best[skipped + ranges.samples - 1];
  Rank ceiling = skipped == 0 ? scores.highest() : best[skipped - 1] - 1;

  unsigned above = 0;
  if (skipped > 0) {
    candidates.for_each(ceiling + 1, [&](Rank rank) { above += rank > ceiling && rank <= scores.highest(); });
  }
  unsigned place = cuda::Team{}.warps_prefix(cuda::warp_sum(above), totals).total;

  unsigned* sorted = plan.sorted.of(image);
  for (bool more = true; more;) {
    Rank floor = lowest;
    const unsigned count = candidates.fetch(best, floor, ceiling);
    if (count == 0) break;
    best.sort(count, count);
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) sorted[1 + place + i] = position_of(best[i]);
    place += count;
    more = floor > lowest;
    ceiling = floor - 1;
  }
  if (last && threadIdx.x == 0) sorted[0] = place;
}

}  // namespace

void sort_candidates(const Problem& p, const CudaPlan& plan, const cuda::Launcher& launch) {
  constexpr std::int64_t kSamplesPerBuffer = 128;  // a range fills half of it, give or take an eighth
  const int threads = BlockSelect::max_threads(launch.max_shared_bytes());
  const std::int64_t capacity = threads * BlockSelect::kRanksPerThread;
  const std::int64_t stride = std::max(ceil_div(scores_per_image(p), capacity), capacity / kSamplesPerBuffer);
  const std::int64_t samples = std::max<std::int64_t>(capacity / 2 / stride, 1);
  const std::int64_t count = scores_per_image(p) / stride / samples + 1;
  launch(sort_ranges,
         {p.batch * count, threads, cuda::kWarp * sizeof(unsigned) + BlockSelect::shared_bytes(threads)}, p,
         plan, {static_cast<unsigned>(stride), static_cast<unsigned>(samples), static_cast<unsigned>(count)});
}

}  // namespace perceptops::nms
