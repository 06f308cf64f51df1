// The time goes into gathering pixels, so this plans for the caches: each multiprocessor takes runs of heads
// and queries that read the same pixels, and all of them work on the same part of the value at a time.

#include <algorithm>
#include <bit>

#include "cuda/vectors.cuh"
#include "ops/attention/forward/cuda_gather.cuh"
#include "ops/attention/forward/cuda_order.cuh"
#include "ops/attention/rules.h"

namespace perceptops::attention {
namespace {

using cuda::kVector;
using cuda::kWarp;

/// Heads that share a cache line go together.
int bundle_heads(const Sampling& p) {
  constexpr std::size_t kCacheLine = 128;
  int heads = 1;
  while (p.heads % (2 * heads) == 0 && 2 * heads * p.channels * size_of(p.value_type) <= kCacheLine)
    heads *= 2;
  return heads;
}

}  // namespace

PlannedGather plan_gather(const Sampling& p, int channel_lanes, int most_threads, std::string_view forced,
                          const cuda::Launcher& launch, Workspace workspace) {
  const std::int64_t items = row_count(p);
  const auto element_bytes = static_cast<int>(size_of(p.value_type));
  const int group_lanes = std::clamp<int>(std::bit_ceil<unsigned>(channel_lanes), 2, kWarp);
  const std::int64_t resident = std::int64_t{launch.multiprocessors()} * cuda::kMaxThreads;

  // With few queries, lanes share out each one's samples, so that more loads are in flight.
  int parts = 1;
  while (forced != kVector && parts * group_lanes < std::min(kWarp, p.samples) &&
         (forced == kSplit || items * group_lanes * parts * 4 <= resident)) {
    parts *= 2;
  }

  const std::int32_t* order = order_queries(p, forced == kOrdered, launch, workspace);

  // One block for each multiprocessor. Several runs for each keep the part of the value in use within L2,
  // and even out the cost of ordered queries, which differs from level to level.
  constexpr std::int64_t kCachedValueBytes = 16 << 20;
  constexpr int kOrderedRunTiles = 80;
  const unsigned pixel_bytes = p.heads * p.channels * element_bytes;
  const unsigned tile_items = kWarp / (group_lanes * parts);
  const std::int64_t tiles = ceil_div<std::int64_t>(items, tile_items);
  const int most_blocks = launch.multiprocessors();
  const std::int64_t runs = std::clamp(ceil_div(p.batch * p.pixels * pixel_bytes, kCachedValueBytes),
                                       order != nullptr ? ceil_div(tiles, most_blocks * kOrderedRunTiles) : 1,
                                       ceil_div(tiles, most_blocks * kWarp));
  const std::int64_t run_tiles = ceil_div(tiles, most_blocks * runs);
  const std::int64_t blocks = std::min<std::int64_t>(most_blocks, ceil_div(tiles, run_tiles));
  const auto rounds = ceil_div(run_tiles * runs, most_threads / kWarp);
  const int threads = static_cast<int>(ceil_div(run_tiles * runs, rounds)) * kWarp;
  const int heads = bundle_heads(p);
  const Plan plan{.items = static_cast<unsigned>(items),
                  .tile_items = tile_items,
                  .run_tiles = cuda::Divisor(run_tiles),
                  .blocks = cuda::Divisor(blocks),
                  .bundle_bits = std::countr_zero<unsigned>(heads),
                  .queries = cuda::Divisor(p.queries),
                  .bundles = cuda::Divisor(p.heads / heads),
                  .points = cuda::Divisor(p.points),
                  .reference_samples = cuda::Divisor(p.references.levels > 1 ? p.points : p.samples),
                  .channel_bits = std::countr_zero<unsigned>(group_lanes),
                  .part_bits = std::countr_zero<unsigned>(parts),
                  .group_lanes = static_cast<unsigned>(group_lanes),
                  .samples = static_cast<unsigned>(p.samples),
                  .step = static_cast<unsigned>(group_lanes * parts),
                  .item_gaps = static_cast<unsigned>((group_lanes - 2) | (kWarp - kWarp / parts)),
                  .last_pair = static_cast<unsigned>(std::max(p.pixels - 2, 0)),
                  .pixel_bytes = pixel_bytes,
                  .image_bytes = std::uint64_t{pixel_bytes} * p.pixels,
                  .order = order};
  return {plan, {blocks * ceil_div(channel_lanes, group_lanes), threads}};
}

}  // namespace perceptops::attention
