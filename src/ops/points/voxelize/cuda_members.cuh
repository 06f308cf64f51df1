#pragma once

#include "cuda/block_select.cuh"
#include "ops/points/voxelize/cuda_job.cuh"

// Putting a voxel's members in order: a warp takes four voxels, and a block takes a crowd.
namespace perceptops::voxelize {

inline constexpr int kThreads = 256;
inline constexpr unsigned kVoxelLanes = 8;
inline constexpr unsigned kWarpVoxels = cuda::kWarp / kVoxelLanes;
inline constexpr unsigned kCountedAtOnce = 2 * kVoxelLanes;

/// One warp's voxels. A list is padded to a whole number of reads, and to start in another bank.
/// Once sorted, its room stages the features.
struct alignas(16) Lists {
  unsigned unsorted[kWarpVoxels][kCrowd + kCountedAtOnce + 4];
  unsigned sorted[kWarpVoxels][kCrowd];
};

static_assert(kVoxelLanes * kMaxStagedFeatures <= kCrowd);

/// Each lane passes its own voxel. The warp shares all their members evenly, and a member finds its place
/// by counting the earlier ones.
__device__ inline void sort_members(const unsigned* members, Members own, Lists& lists) {
  const unsigned lane = cuda::lane_index();
  unsigned ends[kWarpVoxels];
#pragma unroll
  for (unsigned i = 0; i < kWarpVoxels; ++i) {
    ends[i] = __shfl_sync(cuda::kAllLanes, own.size, i * kVoxelLanes) + (i > 0 ? ends[i - 1] : 0);
  }
  const unsigned total = ends[kWarpVoxels - 1];
  const auto locate = [&](unsigned i) {
    uint2 voxel_and_index{0, i};
#pragma unroll
    for (unsigned voxel = 1; voxel < kWarpVoxels; ++voxel) {
      if (i >= ends[voxel - 1]) voxel_and_index = {voxel, i - ends[voxel - 1]};
    }
    return voxel_and_index;
  };

#pragma unroll
  for (unsigned i = 0; i < kCountedAtOnce; i += kVoxelLanes)
    lists.unsorted[lane / kVoxelLanes][own.size + lane % kVoxelLanes + i] = ~kSignBit;
#pragma unroll 1
  for (unsigned first = 0; first < total; first += 2 * cuda::kWarp) {
    uint2 places[2];
    unsigned points[2];
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      places[j] = locate(min(first + j * cuda::kWarp + lane, total - 1));
      points[j] = members[__shfl_sync(cuda::kAllLanes, own.start, places[j].x * kVoxelLanes) + places[j].y];
    }
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      if (first + j * cuda::kWarp + lane < total) lists.unsorted[places[j].x][places[j].y] = points[j];
    }
  }
  __syncwarp();

#pragma unroll 1
  for (unsigned first = 0; first < total; first += cuda::kWarp) {
    const auto [voxel, index] = locate(min(first + lane, total - 1));
    const unsigned size = __shfl_sync(cuda::kAllLanes, own.size, voxel * kVoxelLanes);
    const unsigned point = lists.unsorted[voxel][index];
    unsigned place = 0;
#pragma unroll 1
    for (unsigned other = 0; other < size; other += kCountedAtOnce) {
#pragma unroll
      for (unsigned j = 0; j < kCountedAtOnce / 4; ++j) {
        // Numbers are below 2^31, so a difference's top bit compares them.
        const uint4 four = reinterpret_cast<const uint4*>(lists.unsorted[voxel] + other)[j];
        place += ((four.x - point) >> 31) + ((four.y - point) >> 31) + ((four.z - point) >> 31) +
                 ((four.w - point) >> 31);
      }
    }
    if (first + lane < total) lists.sorted[voxel][place] = point;
  }
  __syncwarp();
}

inline constexpr unsigned kWindowPoints = 1 << 17;

/// A bit for each point of a window of the cloud. A thread counts a run of them, which is one column here.
struct Marks {
  static constexpr unsigned kThreadPoints = kWindowPoints / kThreads;
  static constexpr unsigned kThreadWords = kThreadPoints / 32;

  unsigned words[kThreadWords][kThreads];
  unsigned totals[cuda::kWarp];
};

/// Lists the members in the window that starts at `window`, as far as there is room, and gives their number.
__device__ inline unsigned list_window(const unsigned* members, unsigned size, unsigned window, unsigned room,
                                       unsigned* sorted) {
  constexpr unsigned kInFlight = 10;
  Marks& marks = *reinterpret_cast<Marks*>(cuda::shared_memory());
#pragma unroll
  for (auto& row : marks.words) row[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 1
  for (unsigned first = threadIdx.x; first < size; first += kInFlight * kThreads) {
    unsigned offsets[kInFlight];
#pragma unroll
    for (unsigned j = 0; j < kInFlight; ++j)
      offsets[j] = members[min(first + j * kThreads, size - 1)] - window;
#pragma unroll
    for (unsigned j = 0; j < kInFlight; ++j) {
      if (first + j * kThreads >= size) break;
      if (offsets[j] >= kWindowPoints) continue;
      atomicOr(&marks.words[offsets[j] / 32 % Marks::kThreadWords][offsets[j] / Marks::kThreadPoints],
               1U << offsets[j] % 32);
    }
  }
  __syncthreads();

  unsigned count = 0;
  unsigned filled_words = 0;
#pragma unroll
  for (unsigned i = 0; i < Marks::kThreadWords; ++i) {
    const unsigned word = marks.words[i][threadIdx.x];
    count += __popc(word);
    if (word != 0) filled_words |= 1U << i;
  }
  auto [place, total] = cuda::Team{kThreads}.prefix(count, marks.totals);
  for (; filled_words != 0 && place < room; filled_words &= filled_words - 1) {
    const unsigned i = __ffs(filled_words) - 1;
    const unsigned first = window + threadIdx.x * Marks::kThreadPoints + i * 32;
    for (unsigned word = marks.words[i][threadIdx.x]; word != 0 && place < room; word &= word - 1)
      sorted[place++] = first + __ffs(word) - 1;
  }
  __syncthreads();
  return total;
}

/// A whole block lists the first `kept` of a crowd's members, in one pass for each window from `lowest` on.
__device__ inline void sort_by_marking(const unsigned* members, unsigned size, unsigned lowest, unsigned kept,
                                       unsigned* sorted) {
  for (unsigned done = 0, window = lowest; done < kept; window += kWindowPoints)
    done += list_window(members, size, window, kept - done, sorted + done);
}

/// A crowd's first points are selected so many at a time.
inline constexpr unsigned kCrowdStep =
    kThreads * cuda::BlockSelect::kRanksPerThread / cuda::BlockSelect::kSamplingSlack;

/// As sort_by_marking(), in a time that does not grow with the cloud.
__device__ inline void sort_by_selecting(const unsigned* members, unsigned size, unsigned kept,
                                         unsigned* sorted) {
  cuda::BlockSelect best(cuda::shared_memory());
  unsigned next_point = 0;
  for (unsigned done = 0; done < kept;) {
    // The points that an earlier step took wrap around, and rank last.
    const auto points =
        cuda::indexed_ranks(size, [&](unsigned i) { return make_rank(1, members[i] - next_point); });
    const unsigned step = min(kept - done, kCrowdStep);
    best.select(points, step, cuda::BlockSelect::plan_for_best(step, size, kThreads));
    for (unsigned i = threadIdx.x; i < step; i += kThreads)
      sorted[done + i] = next_point + position_of(best[i]);
    next_point += position_of(best[step - 1]) + 1;
    done += step;
    __syncthreads();
  }
}

/// The shared memory that either way needs.
inline constexpr std::size_t kCrowdSortBytes =
    std::max(sizeof(Marks), cuda::BlockSelect::shared_bytes(kThreads));

}  // namespace perceptops::voxelize
