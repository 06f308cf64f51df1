#pragma once

#include <cstdint>
#include <type_traits>

#include "core/scalar.h"
#include "cuda/vectors.cuh"

namespace perceptops::cuda {

/// The value with this ordered key. A key between two values gives the one nearer zero, and a key past an
/// infinity gives that infinity.
template <class T>
__device__ T value_of_key(std::uint32_t key) {
  if constexpr (std::is_same_v<T, std::int32_t>) {
    return static_cast<std::int32_t>(key ^ kSignBit);
  } else {
    constexpr std::uint32_t kInfinity = std::is_same_v<T, Float16> ? 0x7C000000U : kInfinityBits;
    const std::uint32_t bits =
        key >= kSignBit ? min(key - kSignBit, kInfinity) : min(kSignBit - key, kInfinity) | kSignBit;
    if constexpr (std::is_same_v<T, float>) {
      return float_from_bits(bits);
    } else {
      return {static_cast<std::uint16_t>(bits >> 16)};
    }
  }
}

inline constexpr int kGateVectors = 4;

/// Tells which values may reach a key, in two instructions a value or fewer. It never stops one that does.
/// A float is stopped if its difference from the bound is negative, which a NaN's never is.
template <class T>
class Gate {
 public:
  /// `flip` is as in ValueRanks, and `key` already has it.
  __device__ Gate(std::uint32_t key, std::uint32_t flip) : flip_(flip), bound_(value_of_key<T>(key ^ flip)) {}

  /// A mask with a bit for each element.
  [[nodiscard]] __device__ unsigned passing(const uint4 (&vectors)[kGateVectors]) const {
    unsigned stopped = 0;
#pragma unroll
    for (int j = 0; j < kGateVectors; ++j) {
      const unsigned words[] = {vectors[j].x, vectors[j].y, vectors[j].z, vectors[j].w};
#pragma unroll
      for (const unsigned word : words) {
        stopped = kPacked ? stopped >> 1 | (difference(word) & 0x80008000U)
                          : __funnelshift_l(difference(word), stopped, 1);
      }
    }
    return kPacked ? ~stopped : ~stopped & 0xFFFFU;
  }

  /// The bits of that mask for the first `count` vectors.
  __device__ static unsigned bits_of_vectors(unsigned count) {
    return kPacked ? ((1U << 4 * count) - 1) * 0x10001U : ~(0xFFFFU >> 4 * count);
  }

  /// Which element a bit of that mask stands for.
  __device__ static unsigned element_of(unsigned bit) { return kPacked ? bit % 16 * 2 + bit / 16 : 15 - bit; }

 private:
  static constexpr bool kPacked = sizeof(T) == 2;

  /// Only the sign of each element in the word counts.
  [[nodiscard]] __device__ unsigned difference(unsigned word) const {
    if constexpr (std::is_same_v<T, std::int32_t>) {
      return static_cast<T>(word ^ flip_) < static_cast<T>(bound_ ^ flip_) ? kSignBit : 0;
    } else {
      const float sign = flip_ != 0 ? -1.0F : 1.0F;
      const float offset = 0.0F - to_float(bound_) * sign;  // never -0, which would stop a zero
      if constexpr (std::is_same_v<T, float>) {
        return bits_of(fmaf(float_from_bits(word), sign, offset));
      } else {
        return pair_difference(word, sign, offset);
      }
    }
  }

  __device__ static unsigned pair_difference(unsigned word, float sign, float offset) {
    const auto twice = [](float value) { return from_float<T>(value).bits * 0x10001U; };
    unsigned result = 0;
    if constexpr (std::is_same_v<T, Float16>) {
      asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(word), "r"(twice(sign)), "r"(twice(offset)));
    } else {
#if __CUDA_ARCH__ >= 800
      asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(word), "r"(twice(sign)), "r"(twice(offset)));
#else
      result = __byte_perm(bits_of(fmaf(float_from_bits(word << 16), sign, offset)),
                           bits_of(fmaf(float_from_bits(word & 0xFFFF0000U), sign, offset)), 0x7632);
#endif
    }
    return result;
  }

  std::uint32_t flip_;
  T bound_;
};

}  // namespace perceptops::cuda
