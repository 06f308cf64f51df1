#pragma once

#include <cstring>

#include "core/ordered_key.h"
#include "cuda/vectors.cuh"

// Eight neighbouring values, whose best takes about one instruction a word to find.
namespace perceptops::topk {

inline constexpr int kChunk = 8;

#if __CUDA_ARCH__ >= 800
/// Of each value in two words. The larger of a NaN and a number is the NaN, and the smaller is the number.
template <class T, bool kLargest>
__device__ unsigned better_of(unsigned a, unsigned b) {
  if constexpr (std::is_same_v<T, std::int32_t>) {
    a = kLargest ? max(static_cast<T>(a), static_cast<T>(b)) : min(static_cast<T>(a), static_cast<T>(b));
  } else if constexpr (std::is_same_v<T, float>) {
    if (kLargest) asm("max.NaN.f32 %0, %0, %1;" : "+r"(a) : "r"(b));
    if (!kLargest) asm("min.f32 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else if constexpr (std::is_same_v<T, Float16>) {
    if (kLargest) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    if (!kLargest) asm("min.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    if (kLargest) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    if (!kLargest) asm("min.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
}
#endif

/// A key in the place of each value of a word. They sort as ordered_key()'s do, but are other numbers, which
/// take fewer instructions. Adding zero makes -0 positive, and every NaN the same positive one.
template <class T>
__device__ unsigned quick_keys(unsigned word) {
  if constexpr (std::is_same_v<T, std::int32_t>) {
    return word ^ kSignBit;
  } else if constexpr (std::is_same_v<T, float>) {
    asm("add.rn.f32 %0, %0, 0f00000000;" : "+r"(word));
    return word ^ (static_cast<int>(word) >> 31 | kSignBit);
  } else {
    if constexpr (std::is_same_v<T, Float16>) {
      asm("add.rn.f16x2 %0, %0, %1;" : "+r"(word) : "r"(0));
    } else {
#if __CUDA_ARCH__ >= 800
      asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(word) : "r"(0x3F803F80), "r"(0));
#else
      return __byte_perm(quick_keys<float>(word << 16), quick_keys<float>(word & 0xFFFF0000U), 0x7632);
#endif
    }
    unsigned signs = 0;
    asm("prmt.b32 %0, %1, 0, 0xBB99;" : "=r"(signs) : "r"(word));
    return word ^ (signs | 0x80008000U);
  }
}

template <class T>
struct Chunk {
  static constexpr int kPerWord = 4 / sizeof(T);
  static constexpr int kWords = kChunk / kPerWord;

  unsigned words[kWords];

  /// It lies whole and aligned.
  __device__ static Chunk by_vectors(const T* row, unsigned number) {
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < kWords; i += 4) {
      const uint4 vector = reinterpret_cast<const uint4*>(row + number * kChunk)[i / 4];
      memcpy(chunk.words + i, &vector, sizeof(vector));
    }
    return chunk;
  }

  /// Places past the row's end repeat its last value.
  __device__ static Chunk one_by_one(const T* row, unsigned first, unsigned length) {
    T values[kChunk];
#pragma unroll
    for (int i = 0; i < kChunk; ++i) values[i] = row[min(first + i, length - 1)];
    Chunk chunk;
    memcpy(chunk.words, values, sizeof(values));
    return chunk;
  }

  /// Only the key's top bits count, as many as a value has.
  [[nodiscard]] __device__ std::uint32_t quick_key(int i, std::uint32_t flip) const {
    return at_top(quick_keys<T>(words[i / kPerWord]) ^ flip, i);
  }

  /// A word with the best value in its top bits.
  template <bool kLargest>
  [[nodiscard]] __device__ unsigned best() const {
    unsigned best = words[0];
#if __CUDA_ARCH__ >= 800
#pragma unroll
    for (int i = 1; i < kWords; ++i) best = better_of<T, kLargest>(best, words[i]);
    if constexpr (sizeof(T) == 2) best = better_of<T, kLargest>(best, __byte_perm(best, best, 0x1032));
#else
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      if ((quick_key(i, 0) > quick_keys<T>(best)) == kLargest) best = at_top(words[i / kPerWord], i);
    }
#endif
    return best;
  }

  template <bool kLargest>
  [[nodiscard]] __device__ std::uint32_t best_key() const {
    const unsigned word = best<kLargest>();
    if constexpr (sizeof(T) == 2) {
      return ordered_key(T{static_cast<std::uint16_t>(word >> 16)});
    } else {
      T value;
      memcpy(&value, &word, sizeof(T));
      return ordered_key(value);
    }
  }

 private:
  __device__ static unsigned at_top(unsigned word, int i) {
    return i % kPerWord == kPerWord - 1 ? word : word << 16;
  }
};

}  // namespace perceptops::topk
