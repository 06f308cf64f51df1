#pragma once

#include <cstddef>
#include <cstdint>

#include "core/ordered_key.h"
#include "cuda/collectives.cuh"
#include "cuda/rank_sources.cuh"
#include "cuda/spreads.cuh"

namespace perceptops::cuda {

/// Sorts a buffer of distinct ranks in shared memory, best first. Every thread of the block, whose size is a
/// power of two, makes each call.
///
/// One counting pass spreads the ranks over buckets that span just the range they occupy. That leaves a
/// handful in each, and a rank finds its place by counting the better ones in its bucket. Buckets past the
/// wanted ranks are dropped unsorted. Where values tie or crowd, even buckets would leave hundreds in one, so
/// sorted samples of the ranks shape the buckets instead.
class BlockSort {
 public:
  static constexpr int kRanksPerThread = 8;

  __host__ __device__ static constexpr std::size_t shared_bytes(int threads) {
    return sizeof(Control) + threads * (kRanksPerThread * sizeof(Rank) + sizeof(uint4));
  }

  /// The largest block for a GPU's shared memory. Every GPU has room for 512 threads.
  static int max_threads(std::size_t shared_limit) { return shared_bytes(1024) <= shared_limit ? 1024 : 512; }

  __device__ explicit BlockSort(std::byte* shared)
      : control_(reinterpret_cast<Control*>(shared)),
        ranks_(reinterpret_cast<Rank*>(control_ + 1)),
        buckets_(reinterpret_cast<unsigned*>(ranks_ + capacity())) {}

  [[nodiscard]] __device__ static unsigned capacity() { return blockDim.x * kRanksPerThread; }
  [[nodiscard]] __device__ Rank operator[](unsigned i) const { return ranks_[i]; }

  /// Takes in a whole source, which must fit.
  template <class Source>
  __device__ void load(const Source& source) {
    indexed_ranks(source.size(), [&](unsigned i) {
      return source.at(i);
    }).for_each_at(threadIdx.x, blockDim.x, [&](unsigned i, Rank rank) { ranks_[i] = rank; });
    __syncthreads();
  }

  /// Puts the best `keep` of the first `count` ranks in order at the front; 0 < keep <= count.
  __device__ void sort(unsigned count, unsigned keep) {
    Rank mine[kRanksPerThread];
    unsigned places[kRanksPerThread];
    const Team team = team_for(count);
    const unsigned end = find_places(team, count, keep, mine, places);
    __syncthreads();
    for_mine(team, end, [&](int j, unsigned) { ranks_[places[j]] = mine[j]; });
    __syncthreads();
  }

  /// The same, but some thread calls emit(place, rank) for each of the best, and the buffer is left in
  /// disorder.
  template <class Emit>
  __device__ void sort(unsigned count, unsigned keep, const Emit& emit) {
    Rank mine[kRanksPerThread];
    unsigned places[kRanksPerThread];
    const Team team = team_for(count);
    for_mine(team, find_places(team, count, keep, mine, places), [&](int j, unsigned) {
      if (places[j] < keep) emit(places[j], mine[j]);
    });
  }

 protected:
  static constexpr int kBucketsPerThread = 4;

  struct Bucket {
    unsigned index, start, size;
  };

  struct alignas(16) Control {
    uint4 maxima[kWarp];
    unsigned totals[kWarp];
    Bucket cut;  ///< The one that holds the last wanted rank.
    unsigned count;
    unsigned crowded;
    unsigned strays;  ///< Of `count`, those below the floor.
  };

  __device__ uint4& own_buckets() { return reinterpret_cast<uint4*>(buckets_)[threadIdx.x]; }

  /// Turns the buckets' sizes into their starts, and finds the cut. Gives the thread's largest bucket up to
  /// it.
  __device__ unsigned scan_buckets(const Team& team, unsigned wanted) {
    const uint4 sizes = team.has_me() ? own_buckets() : uint4{};
    const unsigned first = team.prefix(sizes.x + sizes.y + sizes.z + sizes.w, control_->totals).before;
    if (!team.has_me()) return 0;
    const uint4 starts{first, first + sizes.x, first + sizes.x + sizes.y,
                       first + sizes.x + sizes.y + sizes.z};
    own_buckets() = starts;
    if (first >= wanted) return 0;
    if (starts.w + sizes.w < wanted) return max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    const unsigned own = threadIdx.x * kBucketsPerThread;
    Bucket cut{own, starts.x, sizes.x};
    if (starts.y < wanted) cut = {own + 1, starts.y, sizes.y};
    if (starts.z < wanted) cut = {own + 2, starts.z, sizes.z};
    if (starts.w < wanted) cut = {own + 3, starts.w, sizes.w};
    control_->cut = cut;
    return max(cut.start - first, cut.size);
  }

  Control* control_;
  Rank* ranks_;
  unsigned* buckets_;

 private:
  /// Counting in a bucket of this size costs about as much as spreading the ranks again by samples.
  static constexpr unsigned kLargestEvenBucket = 128;

  static constexpr unsigned kMostSplitters = 128;

  /// The ranks that a thread holds, and their places.
  using Ranks = Rank[kRanksPerThread];
  using Places = unsigned[kRanksPerThread];

  /// Visits the thread's share of `count` places, with a register number that is a constant.
  template <class Visit>
  __device__ static void for_mine(const Team& team, unsigned count, const Visit& visit) {
    if (!team.has_me()) return;
#pragma unroll
    for (int j = 0; j < kRanksPerThread; ++j) {
      const unsigned i = threadIdx.x + j * team.threads;
      if (i >= count) break;
      visit(j, i);
    }
  }

  __device__ static Team team_for(unsigned count) { return Team::of(max(count / 2, min(count, 4 * kWarp))); }

  /// Gives how many ranks have a place. They are spread over the team as for_mine() does it.
  __device__ unsigned find_places(const Team& team, unsigned count, unsigned keep, Ranks& mine,
                                  Places& places) {
    uint4 bounds{};
    for_mine(team, count, [&](int j, unsigned i) {
      mine[j] = ranks_[i];
      const unsigned key = key_of(mine[j]);
      const auto low = static_cast<unsigned>(mine[j]);
      bounds = {max(bounds.x, key), max(bounds.y, low), max(bounds.z, ~key), max(bounds.w, ~low)};
    });
    own_buckets() = uint4{};
    if (threadIdx.x == 0) control_->crowded = 0;
    bounds = team.max(bounds, control_->maxima);
    EvenSpread even{};
    if (team.has_me()) {
      even = EvenSpread(Rank{~bounds.z} << 32 | ~bounds.w, Rank{bounds.x} << 32 | bounds.y,
                        team.threads * kBucketsPerThread);
    }
    count = fill_buckets(team, team, count, keep, even, mine, places);
    // One warp has too few ranks to need samples.
    if (control_->crowded == 0 || blockDim.x == kWarp)
      return place_in_buckets(team, count, even, mine, places);

    for_mine(team, count, [&](int j, unsigned i) { mine[j] = ranks_[i]; });
    const SampledSpread spread = sample(count);
    count = fill_buckets(team, Team{blockDim.x / 2}, count, keep, spread, mine, places);
    return place_in_buckets(team, count, spread, mine, places);
  }

  /// Moves the ranks to their buckets, which the `owners` hold, and gives how many lie in those up to the
  /// cut.
  template <class Spread>
  __device__ unsigned fill_buckets(const Team& team, const Team& owners, unsigned count, unsigned keep,
                                   const Spread& spread, const Ranks& mine, Places& places) {
    for_mine(team, count, [&](int j, unsigned) {  // for now a bucket, and a place within it
      const unsigned bucket = spread(mine[j]);
      places[j] = bucket << 16 | atomicAdd(&buckets_[bucket], 1);
    });
    __syncthreads();
    if (scan_buckets(owners, keep) > kLargestEvenBucket) atomicOr(&control_->crowded, 1);
    __syncthreads();
    const unsigned end = control_->cut.start + control_->cut.size;
    for_mine(team, count, [&](int j, unsigned) {
      const unsigned start = buckets_[places[j] >> 16];
      if (start < keep) ranks_[start + (places[j] & 0xFFFF)] = mine[j];
    });
    __syncthreads();
    return end;
  }

  template <class Spread>
  __device__ unsigned place_in_buckets(const Team& team, unsigned count, const Spread& spread, Ranks& mine,
                                       Places& places) {
    for_mine(team, count, [&](int j, unsigned i) {
      mine[j] = ranks_[i];
      const unsigned* bucket = buckets_ + spread(mine[j]);
      places[j] = bucket[0];
      const unsigned stop = bucket[1];
#pragma unroll 1
      for (unsigned other = places[j]; other < stop; other += 2) {
        places[j] += (ranks_[other] > mine[j]) + (other + 1 < stop && ranks_[other + 1] > mine[j]);
      }
    });
    return count;
  }

  /// Sorts samples of more than kMostSplitters ranks into the upper half of the buckets, and empties the
  /// lower.
  __device__ SampledSpread sample(unsigned count) {
    static_assert(kLargestEvenBucket >= kMostSplitters);
    const unsigned intervals = min(blockDim.x / 2, kMostSplitters);
    const int bits = __ffs(intervals) - 1;
    Rank* splitters = reinterpret_cast<Rank*>(buckets_) + blockDim.x;
    Rank* samples = splitters + intervals;
    if (threadIdx.x < intervals) samples[threadIdx.x] = ranks_[threadIdx.x * count >> bits];
    if (threadIdx.x < blockDim.x / 2) own_buckets() = uint4{};
    __syncthreads();

    // Several lanes count the better samples for each.
    const unsigned lanes = blockDim.x >> bits;
    const unsigned lane = threadIdx.x & (lanes - 1);
    const Rank own = samples[threadIdx.x >> (__ffs(lanes) - 1)];
    unsigned better = 0;
#pragma unroll 8
    for (unsigned i = lane; i < intervals; i += lanes) better += samples[i] > own;
    better = lane_sum(better, lanes);
    if (lane == 0) splitters[better] = better == 0 ? ~Rank{0} : own;
    __syncthreads();
    return {splitters, intervals, blockDim.x / 2 * kBucketsPerThread >> bits};
  }
};

}  // namespace perceptops::cuda
