#pragma once

#include "cuda/block_select.cuh"
#include "ops/boxes/nms/cuda/scores.cuh"

namespace perceptops::nms {

/// An image's candidates for one block: from its lists, or from its scores where it has none or they
/// overflowed.
class CandidateRanks {
 public:
  __device__ CandidateRanks(const ScoreRanks& scores, const Lists& lists, std::int64_t image)
      : scores_(scores) {
    if (lists.segments == 0) return;
    readers_ = blockDim.x >> (__ffs(lists.segments) - 1);
    const Rank* segment = lists.segment(image, threadIdx.x >> (__ffs(readers_) - 1));
    count_ = static_cast<unsigned>(segment[0]);
    entries_ = segment + 1;
    listed_ = __syncthreads_and(count_ < lists.segment_size);
  }

  template <class Visit>
  __device__ void for_each(Rank floor, const Visit& visit) const {
    if (listed_) [[likely]] {
      cuda::stored_ranks(entries_, count_).for_each(floor, threadIdx.x & (readers_ - 1), readers_, visit);
    } else {
      scores_.for_each(0, scores_.anchors(), floor, threadIdx.x, blockDim.x, visit);
    }
  }

  /// Fills the buffer, in no order, with as many of the best between the bounds as suit it. Gives their
  /// number, and raises `floor` where that leaves some out.
  __device__ unsigned fetch(cuda::BlockSelect& best, Rank& floor, Rank ceiling) const {
    while (true) {
      const unsigned count = best.collect(*this, floor, ceiling);
      if (count <= best.capacity()) [[likely]] {
        return count;
      }
      floor = best.exact_floor(*this, floor, ceiling, best.capacity() / 2, best.capacity());
    }
  }

  /// A floor for fetch() that saves it passes over the scores.
  __device__ Rank likely_floor(cuda::BlockSelect& best, Rank ceiling) const {
    if (listed_ || scores_.size() <= best.capacity()) [[likely]] {
      return scores_.lowest();
    }
    const auto unseen =
        cuda::indexed_ranks(scores_.size(), [&](unsigned i) { return scores_.at(i, ceiling); });
    return max(scores_.lowest(),
               best.guess_floor(unseen, best.plan_for_about(best.capacity() / 2, scores_.size())));
  }

 private:
  const ScoreRanks& scores_;
  const Rank* entries_ = nullptr;
  unsigned count_ = 0;
  unsigned readers_ = 1;  ///< Threads to a segment.
  bool listed_ = false;
};

}  // namespace perceptops::nms
