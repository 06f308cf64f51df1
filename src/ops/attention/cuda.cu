// The time goes into gathering pixels, so this plans for the caches: each multiprocessor takes runs of heads
// and queries that read the same pixels, and all of them work on the same part of the value at a time.

#include <algorithm>
#include <array>
#include <bit>

#include "core/workspace.h"
#include "cuda/vectors.cuh"
#include "ops/attention/cuda_gather.cuh"
#include "ops/attention/cuda_order.cuh"

namespace perceptops::attention {
namespace {

using cuda::kScalar;
using cuda::kVector;
using cuda::kWarp;

constexpr std::string_view kSplit = "split";
constexpr std::string_view kOrdered = "ordered";
constexpr std::array kKernels{kScalar, kVector, kSplit, kOrdered};

__global__ void write_zeros(std::uint16_t* output, std::int64_t count) {
  cuda::await_previous_kernel();
  cuda::fill_zero(output, count, cuda::grid_thread(), cuda::grid_threads());
}

/// Heads that share a cache line go together.
int bundle_heads(const Problem& p) {
  constexpr std::size_t kCacheLine = 128;
  int heads = 1;
  while (p.heads % (2 * heads) == 0 && 2 * heads * p.channels * size_of(p.value_type) <= kCacheLine)
    heads *= 2;
  return heads;
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  const std::int64_t items = p.batch * p.queries * p.heads;
  const auto element_bytes = static_cast<int>(size_of(p.value_type));
  if (p.pixels == 0 || p.levels == 0 || p.points == 0) {
    return launch(write_zeros, {launch.multiprocessors(), cuda::kMaxThreads},
                  static_cast<std::uint16_t*>(p.output), items * p.channels * element_bytes / 2);
  }
  const std::string_view forced = call.choice.kernel;
  const bool vectors = forced != kScalar && p.channels * element_bytes % cuda::kVectorBytes == 0 &&
                       cuda::is_aligned(p.value) && cuda::is_aligned(p.output) &&
                       cuda::is_aligned(p.locations, 2 * size_of(p.location_type));
  const int channel_lanes = vectors ? p.channels * element_bytes / cuda::kVectorBytes : p.channels;
  const int group_lanes = std::clamp<int>(std::bit_ceil<unsigned>(channel_lanes), 2, kWarp);
  const std::int64_t resident = std::int64_t{launch.multiprocessors()} * cuda::kMaxThreads;

  // With few queries, lanes share out each one's samples, so that more loads are in flight.
  int parts = 1;
  while (forced != kVector && parts * group_lanes < std::min(kWarp, p.levels * p.points) &&
         (forced == kSplit || items * group_lanes * parts * 4 <= resident)) {
    parts *= 2;
  }

  const std::int32_t* order = order_queries(p, forced == kOrdered, launch, Workspace(call.context));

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
  const auto rounds = ceil_div(run_tiles * runs, max_gather_threads(element_bytes) / kWarp);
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
                  .channel_bits = std::countr_zero<unsigned>(group_lanes),
                  .part_bits = std::countr_zero<unsigned>(parts),
                  .group_lanes = static_cast<unsigned>(group_lanes),
                  .samples = static_cast<unsigned>(p.levels * p.points),
                  .step = static_cast<unsigned>(group_lanes * parts),
                  .last_pair = static_cast<unsigned>(std::max(p.pixels - 2, 0)),
                  .pixel_bytes = pixel_bytes,
                  .sample_bytes = std::uint64_t{pixel_bytes} * p.pixels,
                  .order = order};
  gather(p, plan, vectors, {blocks * ceil_div(channel_lanes, group_lanes), threads}, launch);
}

}  // namespace

const Backend<Problem> kCudaBackend{kKernels, order_workspace_size, run};

}  // namespace perceptops::attention
