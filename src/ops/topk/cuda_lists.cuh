#pragma once

#include "ops/topk/cuda_rows.cuh"

// Short sorted lists in a thread's registers, by fixed networks, so their time does not depend on the values.
namespace perceptops::topk::network {

inline constexpr int kMaxK = 16;

/// A rank, but in 32 bits for 16-bit values, which makes an exchange three times cheaper.
template <class T>
struct Packing {
  using Word = std::conditional_t<sizeof(T) == 2, std::uint32_t, Rank>;

  __device__ static Word pack(std::uint32_t key, unsigned position) {
    if constexpr (sizeof(T) == 2) {
      return __byte_perm(~position, key, 0x7610);
    } else {
      return make_rank(key, position);
    }
  }
  __device__ static std::uint32_t key(Word word, std::uint32_t flip) {
    if constexpr (sizeof(T) == 2) {
      return __byte_perm(flip, word, 0x7610);
    } else {
      return key_of(word);
    }
  }
  __device__ static unsigned position(Word word) {
    return position_of(word) & (sizeof(T) == 2 ? 0xFFFF : ~0U);
  }
};

__device__ inline void exchange(std::uint32_t& better, std::uint32_t& worse) {
  const std::uint32_t a = better;
  better = max(a, worse);
  worse = min(a, worse);
}

/// The compiler would make a maximum and a minimum of this, and compare for each.
__device__ inline void exchange(Rank& better, Rank& worse) {
  const Rank a = better;
  better = max(a, worse);
  worse ^= a ^ better;
}

/// Batcher's merge of the two sorted halves of every kStep-th word of kCount.
template <int kCount, int kStep, class Word>
__device__ void merge_halves(Word* words) {
  if constexpr (2 * kStep >= kCount) {
    exchange(words[0], words[kStep]);
  } else {
    merge_halves<kCount, 2 * kStep>(words);
    merge_halves<kCount, 2 * kStep>(words + kStep);
#pragma unroll
    for (int i = kStep; i + kStep < kCount; i += 2 * kStep) exchange(words[i], words[i + kStep]);
  }
}

template <int kCount, class Word>
__device__ void sort(Word* words) {
  if constexpr (kCount > 1) {
    sort<kCount / 2>(words);
    sort<kCount / 2>(words + kCount / 2);
    merge_halves<kCount, 1>(words);
  }
}

template <int kCount, class Word>
__device__ void sort_bitonic(Word* words) {
#pragma unroll
  for (int gap = kCount / 2; gap > 0; gap /= 2) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if ((i & gap) == 0) exchange(words[i], words[i + gap]);
    }
  }
}

/// Keeps the better half of two sorted lists. Pairing them head to tail leaves that half, in bitonic order.
template <int kCount, class Word>
__device__ void absorb(Word (&best)[kCount], const Word (&others)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) best[i] = max(best[i], others[kCount - 1 - i]);
  sort_bitonic<kCount>(best);
}

}  // namespace perceptops::topk::network
