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

template <class T>
struct Chunk {
  static constexpr int kWords = kChunk * sizeof(T) / 4;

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
  __device__ static Chunk one_by_one(const T* row, unsigned number, unsigned length) {
    T values[kChunk];
#pragma unroll
    for (int i = 0; i < kChunk; ++i) values[i] = row[min(number * kChunk + i, length - 1)];
    Chunk chunk;
    memcpy(chunk.words, values, sizeof(values));
    return chunk;
  }

  [[nodiscard]] __device__ std::uint32_t key(int i) const {
    T value;
    if constexpr (sizeof(T) == 2) {
      value.bits = static_cast<std::uint16_t>(words[i / 2] >> i % 2 * 16);
    } else {
      memcpy(&value, words + i, sizeof(T));
    }
    return ordered_key(value);
  }

  template <bool kLargest>
  [[nodiscard]] __device__ std::uint32_t best_key() const {
#if __CUDA_ARCH__ >= 800
    unsigned best = words[0];
#pragma unroll
    for (int i = 1; i < kWords; ++i) best = better_of<T, kLargest>(best, words[i]);
    if constexpr (sizeof(T) == 2) best = better_of<T, kLargest>(best, __byte_perm(best, best, 0x1032));
    return Chunk{{best}}.key(0);
#else
    std::uint32_t best = key(0);
#pragma unroll
    for (int i = 1; i < kChunk; ++i) best = kLargest ? max(best, key(i)) : min(best, key(i));
    return best;
#endif
  }
};

}  // namespace perceptops::topk
