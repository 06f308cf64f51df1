#pragma once

#include "cuda/vectors.cuh"

// Two ways for many threads to add into the value's gradient.
namespace perceptops::attention_backward {

/// Floating-point atomics: fast, but the order of the additions, and so the last bits, can change.
struct FloatSums {
  float* sums;
  bool wide;  ///< Hopper adds four floats with one instruction.

  __device__ void prepare() {}

  template <int kWidth>
  __device__ void add(std::int64_t index, const float (&terms)[kWidth]) const {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
    if constexpr (kWidth == 4) {
      if (wide) {
        atomicAdd(reinterpret_cast<float4*>(sums + index),
                  make_float4(terms[0], terms[1], terms[2], terms[3]));
        return;
      }
    }
#endif
#pragma unroll
    for (int i = 0; i < kWidth; ++i) atomicAdd(sums + index + i, terms[i]);
  }

  [[nodiscard]] __device__ float operator[](std::int64_t index) const { return sums[index]; }
};

/// 64-bit fixed point, whose sums do not depend on their order. The unit is the smallest at which no sum can
/// overflow. Terms are even, and the lowest bit marks a sum that met an infinity or a NaN.
struct FixedSums {
  unsigned long long* sums;
  unsigned* largest;  ///< The bits of the largest finite magnitude in grad_output, and in the weights.
  int term_bits;      ///< A sum has under 2^this terms.
  int exponent = 0;

  __device__ void prepare() {
    const auto bound = [](unsigned bits) { return static_cast<int>(bits >> 23) - 126; };
    exponent = 61 - term_bits - bound(largest[0]) - bound(largest[1]);
  }

  template <int kWidth>
  __device__ void add(std::int64_t index, const float (&terms)[kWidth]) const {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (isfinite(terms[i])) {
        atomicAdd(sums + index + i,
                  static_cast<unsigned long long>(2 * __float2ll_rn(scalbnf(terms[i], exponent))));
      } else {
        atomicOr(sums + index + i, 1ULL);
      }
    }
  }

  [[nodiscard]] __device__ float operator[](std::int64_t index) const {
    const auto sum = static_cast<long long>(sums[index]);
    return sum % 2 != 0 ? nanf("") : scalbnf(static_cast<float>(sum / 2), -exponent);
  }
};

}  // namespace perceptops::attention_backward
