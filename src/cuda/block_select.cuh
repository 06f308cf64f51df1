#pragma once

#include "cuda/block_sort.cuh"
#include "cuda/sampling.cuh"

namespace perceptops::cuda {

inline constexpr Rank kHighestRank = ~Rank{0};

/// Brings the best ranks of a source (see rank_sources.cuh) of any length into BlockSort's buffer.
///
/// A floor guessed from samples lets one pass collect a few times the wanted number. If that gives too few
/// or too many, histograms narrow down an exact floor. All bounds are inclusive.
class BlockSelect : public BlockSort {
 public:
  using BlockSort::BlockSort;

  /// Samples are ranked by the best of each group.
  static constexpr unsigned kMostGroups = 128;

  /// The smallest block that can sample.
  static constexpr int kMinSamplingThreads = kMostGroups;

  /// The floor that sampling guesses lets through up to this many times the wanted number.
  static constexpr int kSamplingSlack = 4;

  /// For select(), by a block of `threads` on at least `count` elements.
  __host__ __device__ static SamplePlan plan_for_best(unsigned k, unsigned count, unsigned threads) {
    // One sample a thread, or more where that many elements to a sample could overflow the buffer.
    const unsigned sparsest = min(ceil_div(count, threads), threads * kRanksPerThread / 32);
    return SamplePlan::for_at_least(k, count, max(ceil_div(k, kMaxExpectedSamples), sparsest));
  }

  /// For a floor that about `wanted` elements reach.
  __device__ static SamplePlan plan_for_about(unsigned wanted, unsigned count) {
    const unsigned stride = max(ceil_div(wanted, kMaxExpectedSamples), count / (16 * blockDim.x));
    return {stride, count / stride, max(wanted / stride, 1U)};
  }

  /// Sorts the best `k` to the front. They must fit the buffer, and the source must hold as many.
  template <class Source>
  __device__ void select(const Source& source, unsigned k, const SamplePlan& plan) {
    const bool fits = source.size() <= capacity();
    if (fits) load(source);
    sort(fits ? source.size() : collect_best(source, k, guess_floor(source, plan)), k);
  }

  /// Brings at least the best `k` into the buffer, however bad the floor, and gives their number.
  template <class Source>
  __device__ unsigned collect_best(const Source& source, unsigned k, Rank floor) {
    while (true) {
      const unsigned count = collect(source, floor, kHighestRank);
      if (count >= k && count <= capacity()) return count;
      floor = exact_floor(source, count < k ? 0 : floor, kHighestRank, k, capacity());
    }
  }

  /// The block needs kMinSamplingThreads.
  template <class Source>
  __device__ Rank guess_floor(const Source& source, const SamplePlan& plan) {
    const unsigned groups = plan.order <= kMostGroups / 6 ? kMostGroups / 2 : kMostGroups;
    samples(0)[threadIdx.x] = plan.best_sample(source, threadIdx.x, blockDim.x);
    rank_groups(groups, 1);
    return plan.order <= groups ? samples(0)[plan.order - 1] : 0;
  }

  /// Fills the buffer with the ranks between the bounds, and gives their number even if they overflow it.
  template <class Source>
  __device__ unsigned collect(const Source& source, Rank floor, Rank ceiling) {
    return collect_into(ranks_, capacity(), source, floor, ceiling);
  }

  template <class Source>
  __device__ unsigned collect_into(Rank* list, unsigned room, const Source& source, Rank floor,
                                   Rank ceiling) {
    if (threadIdx.x == 0) control_->count = 0;
    __syncthreads();
    source.for_each(floor, [&](Rank rank) {
      if (rank < floor || rank > ceiling) return;
      const unsigned place = atomicAdd(&control_->count, 1);
      if (place < room) list[place] = rank;
    });
    __syncthreads();
    return control_->count;
  }

  /// A floor that `wanted` to `room` ranks reach. At least `wanted` must lie between the bounds.
  template <class Source>
  __device__ Rank exact_floor(const Source& source, Rank low, Rank high, unsigned wanted, unsigned room) {
    const int bucket_bits = __ffs(blockDim.x * kBucketsPerThread) - 1;
    while (true) {
      const int shift = max(0, 64 - __clzll(high - low) - bucket_bits);
      own_buckets() = uint4{};
      __syncthreads();
      source.for_each(low, [&](Rank rank) {
        if (rank >= low && rank <= high) atomicAdd(&buckets_[(high - rank) >> shift], 1);
      });
      __syncthreads();
      scan_buckets(Team{}, wanted);
      __syncthreads();
      const Bucket cut = control_->cut;
      high -= Rank{cut.index} << shift;
      low = high - min(high - low, (Rank{1} << shift) - 1);
      if (cut.start + cut.size <= room || shift == 0) return low;
      wanted -= cut.start;
      room -= cut.start;
    }
  }

 protected:
  /// Set 0 or 1: a sample for each thread, or 0 for none. The next sort or histogram overwrites them.
  __device__ Rank* samples(unsigned set) { return reinterpret_cast<Rank*>(buckets_) + set * blockDim.x; }

  /// Replaces each set with its groups' best samples, in order. The sets have up to kMostGroups together.
  __device__ void rank_groups(unsigned groups, unsigned sets) {
    __syncthreads();
    const unsigned slots = groups * sets;
    // Neighbouring samples go to different groups, or sorted input would put all the best in a few.
    if (threadIdx.x < slots) {
      const Rank* set = samples(threadIdx.x >= groups);
      Rank best = threadIdx.x;  // an empty group is below every element, and ties with no other
#pragma unroll 1
      for (unsigned i = threadIdx.x; i < threadIdx.x + blockDim.x; i += 4 * groups) {
        const auto at = [&](unsigned step) { return set[(i + step * groups) & (blockDim.x - 1)]; };
        best = max(best, max(max(at(0), at(1)), max(at(2), at(3))));
      }
      ranks_[threadIdx.x] = best;
    }
    __syncthreads();
    // Up to four lanes count the better groups for each, which hides the loads' latency.
    const unsigned lanes = min(blockDim.x / kMostGroups, 4U);
    if (threadIdx.x < slots * lanes) {
      const unsigned slot = threadIdx.x >> (__ffs(lanes) - 1);
      const unsigned lane = threadIdx.x & (lanes - 1);
      const Rank best = ranks_[slot];
      const auto* pairs = reinterpret_cast<const Vector<Rank>*>(ranks_ + (slot & groups)) + lane;
      unsigned better = 0;
#pragma unroll 1
      for (unsigned first = 0; first < groups / 2; first += 8 * lanes) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const auto pair = pairs[first + i * lanes];
          better += (pair.items[0] > best) + (pair.items[1] > best);
        }
      }
      better = lane_sum(better, lanes);
      if (lane == 0) samples(slot >= groups)[better] = best;
    }
    __syncthreads();
  }

 private:
  /// Keeps a plan's order under half of the number of groups, where few of the best samples share a group.
  static constexpr unsigned kMaxExpectedSamples = 24;
};

}  // namespace perceptops::cuda
