#pragma once

#include <algorithm>
#include <cmath>

#include "cuda/block_select.cuh"
#include "ops/topk/cuda_chunk.cuh"
#include "ops/topk/cuda_scanner.cuh"
#include "ops/topk/problem.h"

namespace perceptops::topk {

/// How a block guesses a floor that k values of a row reach, and few more. A bad guess costs time, never the
/// result.
struct RowPlan {
  cuda::SamplePlan single;
  unsigned groups;

  /// Where samples are scarce, the best of each one's whole chunk comes with the same memory access, and
  /// gives a second floor. That is much higher if neighbours are unrelated, and lower if they are alike. 0
  /// for none.
  unsigned chunk_order;

  /// A row gets one sample a thread, or more where it would have over `sparsest` values to a sample.
  RowPlan(const Problem& p, unsigned length, unsigned threads, unsigned sparsest) {
    const auto k = static_cast<unsigned>(p.k);
    const auto stride_up_to = [&](unsigned most) {
      return std::max(ceil_div(k, kMostExpected), std::min(ceil_div(length, threads), most));
    };
    const unsigned wide = stride_up_to(sparsest);
    const bool by_chunks =
        p.inner == 1 && wide >= kLeastChunkStride && k * kChunk <= wide * kMostExpected / 2;
    // One floor alone varies more, and must not overflow the buffer.
    const unsigned capacity = threads * cuda::BlockSelect::kRanksPerThread;
    const unsigned stride = by_chunks ? wide : stride_up_to(capacity / 32);
    const float expected = static_cast<float>(k) / static_cast<float>(stride);
    // Half of the groups take a quarter of the time to rank, and give a lower floor.
    const bool has_room = expected <= kMostExpected / 2 && 8 * k <= capacity;
    groups = cuda::BlockSelect::kMostGroups / (by_chunks || has_room ? 2 : 1);
    single = {stride, length / stride, order_for(expected)};
    chunk_order = by_chunks ? order_for(expected * kChunk) : 0;
  }

 private:
  /// Of the best k, at most so many are samples. With more, most groups would hold one.
  static constexpr unsigned kMostExpected = 64;

  /// With denser samples, one floor is high enough.
  static constexpr unsigned kLeastChunkStride = 64;

  /// More groups than this hold one of the best k in about one row in 100,000. Their number is binomial.
  [[nodiscard]] unsigned order_for(float expected) const {
    const float chance = 1 - std::exp(-expected / static_cast<float>(groups));
    const float mean = static_cast<float>(groups) * chance;
    const float skew = 3 * (1 - 2 * chance);
    return static_cast<unsigned>(mean + 4.3F * std::sqrt(mean * (1 - chance)) + skew) + 1;
  }
};

/// BlockSelect for a tensor's values.
class RowSelect : public cuda::BlockSelect {
 public:
  using BlockSelect::BlockSelect;

  /// Brings at least the best `k` into the buffer, and gives their number.
  template <class T>
  __device__ unsigned gather(const cuda::ValueRanks<T>& row, unsigned k, const RowPlan& plan) {
    Scanner<T> scanner(row);
    Guess guess = guess_floor_of(row, plan, scanner);
    while (true) {
      list(scanner, guess.floor);
      const unsigned count = control_->count;
      if (count <= capacity() && count - control_->strays >= k) return count;
      __syncthreads();
      if (count <= capacity() || guess.count == 1) return collect_best(row, k, guess.floor);
      // A better sample that would fill half of the buffer, if the values between them are spread evenly.
      guess = {guess.steps, max(guess.count * (capacity() / 2) / count, 1U)};
      restart(scanner);
      __syncthreads();
    }
  }

 protected:
  /// The best samples, in order. The last is the floor.
  struct Guess {
    const Rank* steps;
    unsigned count;
    Rank floor = steps[count - 1];
  };

  /// The scanner's first loads arrive meanwhile.
  template <class T>
  __device__ Guess guess_floor_of(const cuda::ValueRanks<T>& row, const RowPlan& plan, Scanner<T>& scanner) {
    const bool by_chunks = plan.chunk_order != 0;
    if (by_chunks) {
      sample_chunks(row, plan.single);
    } else {
      samples(0)[threadIdx.x] = plan.single.best_sample(row, threadIdx.x, blockDim.x);
    }
    restart(scanner);
    rank_groups(plan.groups, by_chunks ? 2 : 1);
    const Guess guess{samples(0), plan.single.order};
    if (by_chunks && samples(1)[plan.chunk_order - 1] > guess.floor) return {samples(1), plan.chunk_order};
    return guess;
  }

  /// Fills the buffer. The control's `count` and `strays` tell what came of it.
  template <class T>
  __device__ void list(Scanner<T>& scanner, Rank floor) {
    const unsigned strays = scanner.list(floor, ranks_, capacity(), &control_->count);
    if (strays != 0) atomicAdd(&control_->strays, strays);
    __syncthreads();
  }

 private:
  template <class T>
  __device__ void restart(Scanner<T>& scanner) {
    if (threadIdx.x == 0) control_->count = control_->strays = 0;
    scanner.start();
  }

  template <class T>
  __device__ void sample_chunks(const cuda::ValueRanks<T>& row, const cuda::SamplePlan& plan) {
    const unsigned head = cuda::unaligned_head(row.data);
    const unsigned last_chunk = (row.count - head) / kChunk - 1;
    Rank single = 0;
    Rank of_chunks = 0;
#pragma unroll 2
    for (unsigned i = threadIdx.x; i < plan.samples; i += blockDim.x) {
      const unsigned position = plan.position(i);
      const auto chunk = Chunk<T>::by_vectors(row.data + head, min((position - head) / kChunk, last_chunk));
      single = max(single, row.at(position));
      const std::uint32_t key =
          row.flip == 0 ? chunk.template best_key<true>() : ~chunk.template best_key<false>();
      of_chunks = max(of_chunks, make_rank(key, row.first_position + position));
    }
    samples(0)[threadIdx.x] = single;
    samples(1)[threadIdx.x] = of_chunks;
  }
};

}  // namespace perceptops::topk
