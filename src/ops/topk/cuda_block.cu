// Top-k by one block a row, for any k that fits its shared memory: see RowSelect. Where there are too few
// rows to fill the GPU, blocks first take the k best of a slice each, and a second launch joins those.

#include <algorithm>
#include <bit>

#include "ops/topk/cuda_kernels.cuh"
#include "ops/topk/cuda_row_select.cuh"
#include "ops/topk/cuda_rows.cuh"

namespace perceptops::topk::block {
namespace {

using cuda::BlockSelect;

constexpr int kHalfBlock = cuda::kMaxThreads / 2;
constexpr int kMaxSlices = 512;              // of all rows together
constexpr int kShortSlice = 4096;            // shorter ones only make more finalists
constexpr int kMinSlices = 3;                // two do not repay the second launch
constexpr int kMaxUnslicedLength = 1 << 15;  // a block reads this much in the time of a second launch
constexpr int kLongestThreadShare = 256;     // past this a block grows, even if the GPU is full
constexpr int kMaxFinalists = 1 << 15;
constexpr int kMaxSlicedK = cuda::kMaxThreads * BlockSelect::kRanksPerThread / BlockSelect::kSamplingSlack;

constexpr int kPlacingThreads = 512;
constexpr int kPlacingWarps = kPlacingThreads / cuda::kWarp;
constexpr int kMaxPlaced = 2048;  // of one row; every block reads them all

/// Brings a row's start into L2: 128 KB for a whole block, and so 17 MB for all that an H100 holds at once.
template <class T>
__device__ void prefetch([[maybe_unused]] const cuda::ValueRanks<T>& row) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x + 1 != blockDim.x) return;
  const unsigned head = cuda::unaligned_head(row.data);
  const unsigned bytes = min((row.count - head) / cuda::kPerVector<T>, 8 * blockDim.x) * cuda::kVectorBytes;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(row.data + head), "r"(bytes));
#endif
}

/// With one slice a row, the winners are the result. `rows_ahead` blocks run at once; with 0 none is
/// prefetched.
template <class T>
__global__ __launch_bounds__(cuda::kMaxThreads) void select_in_slices(Rows rows, cuda::Divisor slices,
                                                                      unsigned slice_length, RowPlan plan,
                                                                      unsigned rows_ahead, Rank* finalists) {
  const auto [row, slice] = slices.divide(blockIdx.x);
  const unsigned k = rows.p.k;
  const unsigned first = slice * slice_length;
  RowSelect best(cuda::shared_memory());
  const auto values =
      rows.slice<T>(row, first, slice + 1 == slices.value() ? rows.p.length - first : slice_length);
  cuda::await_previous_kernel();
  unsigned count = values.size();
  if (count <= BlockSelect::capacity()) {
    best.load(values);
  } else {
    count = best.gather(values, k, plan);
    // Memory would idle during the sort.
    if (rows_ahead != 0 && row + rows_ahead < rows.count()) prefetch(rows.whole<T>(row + rows_ahead));
  }
  best.sort(count, k, [&](unsigned place, Rank rank) {
    if (slices.value() == 1) {
      rows.write<T>(row, place, rank);
    } else {
      finalists[std::int64_t{blockIdx.x} * k + place] = rank;
    }
  });
}

__global__ __launch_bounds__(cuda::kMaxThreads) void select_finalists(Rows rows, unsigned count,
                                                                      cuda::SamplePlan plan,
                                                                      const Rank* finalists) {
  cuda::await_previous_kernel();
  BlockSelect best(cuda::shared_memory());
  best.select(cuda::stored_ranks(finalists + std::int64_t{blockIdx.x} * count, count), rows.p.k, plan);
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < rows.p.k; i += blockDim.x) rows.write(blockIdx.x, i, best[i]);
}

/// For a few finalists, with the whole GPU: a warp finds one's place by counting the better ones in each
/// slice's sorted list.
__global__ __launch_bounds__(kPlacingThreads) void place_finalists(Rows rows, unsigned count,
                                                                   cuda::Divisor blocks_per_row,
                                                                   const Rank* finalists) {
  const auto [row, part] = blocks_per_row.divide(blockIdx.x);
  const unsigned k = rows.p.k;
  Rank* lists = reinterpret_cast<Rank*>(cuda::shared_memory());
  cuda::await_previous_kernel();
  cuda::stored_ranks(finalists + row * count, count)
      .for_each_at(threadIdx.x, kPlacingThreads, [&](unsigned i, Rank rank) { lists[i] = rank; });
  __syncthreads();
  const unsigned own = part * kPlacingWarps + cuda::warp_index();
  if (own >= count) return;
  const Rank rank = lists[own];
  unsigned better = 0;
#pragma unroll 1
  for (unsigned first = cuda::lane_index() * k; first < count; first += cuda::kWarp * k) {
    unsigned low = first;
#pragma unroll 1
    for (unsigned left = k; left > 0; left /= 2) {
      const unsigned half = (left + 1) / 2;
      if (lists[low + half - 1] > rank) low += half;
    }
    better += low - first;
  }
  const unsigned place = cuda::warp_sum(better);
  if (place < k && cuda::lane_index() == 0) rows.write(row, place, rank);
}

/// The smallest block that either holds all `length` elements or can sample them.
std::int64_t min_threads(std::int64_t length, std::int64_t k) {
  const auto to_hold = [](std::int64_t ranks) {
    return static_cast<std::int64_t>(
        std::bit_ceil<std::uint64_t>(ceil_div(ranks, BlockSelect::kRanksPerThread)));
  };
  return std::min(
      std::max<std::int64_t>(to_hold(length), cuda::kWarp),
      std::max<std::int64_t>(to_hold(k * BlockSelect::kSamplingSlack), BlockSelect::kMinSamplingThreads));
}

/// Small blocks cost least a row, so a block grows only to fill the GPU or to shorten a long row.
cuda::Grid grid_for(std::int64_t blocks, int length, int k, bool is_whole_row, const cuda::Launcher& launch) {
  auto threads = static_cast<int>(min_threads(length, k));
  const std::int64_t resident = std::int64_t{launch.multiprocessors()} * cuda::kMaxThreads;
  // On an H100, half a block that samples such a row is faster than a whole one, whether that samples or not.
  const bool is_medium = length > kHalfBlock * BlockSelect::kRanksPerThread && length <= kMaxUnslicedLength;
  const int most =
      is_medium && is_whole_row ? kHalfBlock : BlockSelect::max_threads(launch.max_shared_bytes());
  while (threads < most && threads * 2 < length &&
         (blocks * threads * 2 <= resident || length / threads > kLongestThreadShare)) {
    threads *= 2;
  }
  return {blocks, threads, BlockSelect::shared_bytes(threads)};
}

/// Slices hold at least 4k elements, which keeps the finalists smaller than the input.
std::int64_t max_slices(const Problem& p) {
  if (p.length <= kMaxUnslicedLength) return 1;
  return std::min(ceil_div<std::int64_t>(p.length, kShortSlice), p.length / (std::int64_t{4} * p.k));
}

}  // namespace

bool can_serve(const Problem& p, const cuda::Launcher& launch) {
  return min_threads(p.length, p.k) <= BlockSelect::max_threads(launch.max_shared_bytes());
}

int slice_count(const Problem& p, const cuda::Launcher& launch) {
  const std::int64_t to_fill = std::min(launch.multiprocessors(), kMaxSlices) / (p.outer * p.inner);
  const std::int64_t slices = std::min({to_fill, max_slices(p), std::int64_t{kMaxFinalists / p.k}});
  return slices < kMinSlices ? 1 : static_cast<int>(slices);
}

std::size_t workspace_size(const Problem& p) {
  if (p.length <= kMaxUnslicedLength) return 0;
  Workspace counter;
  counter.take<Rank>(
      std::min(p.outer * p.inner * (p.length / 4), std::int64_t{kMaxSlices} * std::min(p.k, kMaxSlicedK)));
  return counter.size();
}

void run(const Problem& p, int slices, const cuda::Launcher& launch, Workspace workspace) {
  const Rows rows(p);
  Rank* finalists = slices > 1 ? workspace.take<Rank>(rows.count() * slices * p.k) : nullptr;
  const int slice_length = p.length / slices;
  const int longest = p.length - (slices - 1) * slice_length;
  cuda::Grid grid = grid_for(rows.count() * slices, longest, p.k, slices == 1, launch);
  const bool streams = launch.hopper() && slices == 1 && p.inner == 1 && grid.threads >= kHalfBlock;
  const int rows_ahead = streams ? launch.multiprocessors() * (cuda::kMaxThreads / grid.threads) : 0;
  with_value_type(p.dtype, [&]<class T>(T) {
    launch(select_in_slices<T>, grid, rows, cuda::Divisor(slices), slice_length,
           RowPlan(p, slice_length, grid.threads, grid.threads / 2), rows_ahead, finalists);
  });
  if (slices == 1) return;
  const int count = slices * p.k;
  const int placing_blocks = ceil_div(count, kPlacingWarps);
  if (count <= kMaxPlaced && rows.count() * placing_blocks <= 2 * launch.multiprocessors()) {
    return launch(place_finalists, {rows.count() * placing_blocks, kPlacingThreads, count * sizeof(Rank)},
                  rows, count, cuda::Divisor(placing_blocks), finalists);
  }
  grid = grid_for(rows.count(), count, p.k, false, launch);
  launch(select_finalists, grid, rows, count, BlockSelect::plan_for_best(p.k, count, grid.threads),
         finalists);
}

}  // namespace perceptops::topk::block
