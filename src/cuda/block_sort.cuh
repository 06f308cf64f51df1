#pragma once

#include <cstddef>
#include <cstdint>

#include "core/ordered_key.h"
#include "cuda/collectives.cuh"
#include "cuda/rank_sources.cuh"

namespace perceptops::cuda {

/// Sorts a buffer of distinct ranks in shared memory, best first. Every thread of the block, whose size is a
/// power of two, makes each call.
///
/// One counting pass spreads the ranks over buckets that span just the range they occupy. That leaves a
/// handful in each, and a rank finds its place by counting the better ones in its bucket. Buckets past the
/// wanted ranks are dropped unsorted. If ranks crowd into one bucket, a bitonic network sorts them instead.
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
  /// Counting in a bucket of this size costs about as much as the bitonic network.
  static constexpr unsigned kMaxCountedBucket = 256;

  /// Maps the ranks from `low` to `high` onto all buckets but the last, best first. Where floats span many
  /// powers of two, most lie in the few largest, so each end of such a range gets a larger share.
  class Spread {
   public:
    Spread() = default;
    __device__ Spread(Rank low, Rank high, unsigned buckets) : high_(high) {
      shift_ = max(0, 64 - __clzll(high - low) - 24);  // what is left is exact in a float
      const float span = distance(low) + 1;
      const float scale = __fdividef(static_cast<float>(buckets - 2), span);
      const bool wide = key_of(high) - key_of(low) >= 1U << 28;
      top_end_ = span / 16;
      bottom_start_ = span - top_end_;
      scale_ = wide ? 0.4F * scale : scale;
      end_scale_ = wide ? 0.3F * 16 * scale : 0;
    }
    __device__ unsigned operator()(Rank rank) const {
      const float at = distance(rank);
      const float in_ends = fminf(at, top_end_) + fmaxf(at - bottom_start_, 0);
      return static_cast<unsigned>(fmaf(in_ends, end_scale_, at * scale_));
    }

   private:
    [[nodiscard]] __device__ float distance(Rank rank) const {
      return static_cast<float>(static_cast<unsigned>((high_ - rank) >> shift_));
    }

    Rank high_;
    int shift_;
    float scale_, end_scale_, top_end_, bottom_start_;
  };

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
  __device__ unsigned find_places(const Team& team, unsigned count, unsigned keep,
                                  Rank (&mine)[kRanksPerThread], unsigned (&places)[kRanksPerThread]) {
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
    Spread spread{};
    if (team.has_me())
      spread = Spread(Rank{~bounds.z} << 32 | ~bounds.w, Rank{bounds.x} << 32 | bounds.y,
                      team.threads * kBucketsPerThread);

    for_mine(team, count, [&](int j, unsigned) {  // for now a bucket, and a place within it
      const unsigned bucket = spread(mine[j]);
      places[j] = bucket << 16 | atomicAdd(&buckets_[bucket], 1);
    });
    __syncthreads();
    if (scan_buckets(team, keep) > kMaxCountedBucket) atomicOr(&control_->crowded, 1);
    __syncthreads();
    const unsigned end = control_->cut.start + control_->cut.size;
    for_mine(team, count, [&](int j, unsigned) {
      const unsigned start = buckets_[places[j] >> 16];
      if (start < keep) ranks_[start + (places[j] & 0xFFFF)] = mine[j];
    });
    __syncthreads();
    if (control_->crowded != 0) {
      bitonic_sort(end);
      for_mine(team, end, [&](int j, unsigned i) {
        mine[j] = ranks_[i];
        places[j] = i;
      });
      return end;
    }

    for_mine(team, end, [&](int j, unsigned i) {
      mine[j] = ranks_[i];
      const unsigned* bucket = buckets_ + spread(mine[j]);
      places[j] = bucket[0];
      const unsigned stop = bucket[1];
#pragma unroll 1
      for (unsigned other = places[j]; other < stop; other += 2) {
        places[j] += (ranks_[other] > mine[j]) + (other + 1 < stop && ranks_[other + 1] > mine[j]);
      }
    });
    return end;
  }

  /// Every exchange moves the better rank forward, so places past `count` need no padding.
  __device__ void bitonic_sort(unsigned count) {
    for (unsigned run = 1; run < count; run *= 2) {
      for (unsigned gap = run; gap > 0; gap /= 2) {
        for (unsigned pair = threadIdx.x;; pair += blockDim.x) {
          const unsigned a = 2 * pair - (pair & (gap - 1));
          if (a >= count) break;
          const unsigned b = a ^ (gap == run ? 2 * gap - 1 : gap);
          if (b >= count) continue;
          const Rank first = ranks_[a];
          const Rank second = ranks_[b];
          if (first > second) continue;
          ranks_[a] = second;
          ranks_[b] = first;
        }
        __syncthreads();
      }
    }
  }
};

}  // namespace perceptops::cuda
