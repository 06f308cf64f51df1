#pragma once

#include <cstdint>
#include <type_traits>

#include "perceptops/tensor.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define PERCEPTOPS_SHARED __host__ __device__ __forceinline__
#else
/// Marks code that both devices run. It is always inlined, so no copy built for one instruction set can
/// stand in for another's at link time.
#define PERCEPTOPS_SHARED [[gnu::always_inline]] inline
#endif

namespace perceptops {

/// Storage formats: arithmetic goes through to_float() and from_float().
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

PERCEPTOPS_SHARED std::uint32_t bits_of(float value) {
#ifdef __CUDA_ARCH__
  return __float_as_uint(value);
#else
  std::uint32_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
#endif
}

PERCEPTOPS_SHARED float float_from_bits(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __uint_as_float(bits);
#else
  float value = 0;
  __builtin_memcpy(&value, &bits, sizeof bits);
  return value;
#endif
}

inline constexpr std::uint32_t kInfinityBits = 0x7F800000U;
inline constexpr std::uint32_t kSignBit = 0x80000000U;

PERCEPTOPS_SHARED bool is_nan(float value) { return (bits_of(value) & ~kSignBit) > kInfinityBits; }

PERCEPTOPS_SHARED float to_float(float value) { return value; }

PERCEPTOPS_SHARED float to_float(BFloat16 value) { return float_from_bits(std::uint32_t{value.bits} << 16); }

PERCEPTOPS_SHARED float to_float(Float16 value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const std::uint32_t magnitude = value.bits & 0x7FFFU;
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  if (magnitude < 0x0400U) return float_from_bits(sign | bits_of(static_cast<float>(magnitude) * 0x1p-24F));
  const std::uint32_t rebias = magnitude >= 0x7C00U ? 255 - 31 : 127 - 15;
  return float_from_bits(sign | ((magnitude << 13) + (rebias << 23)));
#endif
}

/// Rounds to nearest, ties to even.
template <class T>
PERCEPTOPS_SHARED T from_float(float value) {
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<T, Float16>) {
      return {__half_as_ushort(__float2half_rn(value))};
    } else {
      return {__bfloat16_as_ushort(__float2bfloat16_rn(value))};
    }
#else
    const std::uint32_t bits = bits_of(value);
    const std::uint32_t magnitude = bits & ~kSignBit;
    if (magnitude > kInfinityBits) return {0x7FFF};  // the NaN that the GPU makes
    if constexpr (std::is_same_v<T, BFloat16>) {
      return {static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16)};
    } else {
      std::uint32_t half = 0x7C00U;
      if (magnitude < bits_of(0x1p-14F)) {  // adding 0.5 rounds at the subnormals' last place
        half = bits_of(float_from_bits(magnitude) + 0.5F) - bits_of(0.5F);
      } else if (magnitude < bits_of(0x1p16F)) {
        half = (magnitude - ((127U - 15U) << 23) + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
      }
      return {static_cast<std::uint16_t>(half | (bits & kSignBit) >> 16)};
    }
#endif
  }
}

/// Floats of a type known only at run time, for code that touches few of them.
PERCEPTOPS_SHARED float load_float(const void* data, DType dtype, std::int64_t index) {
  if (dtype == DType::kFloat32) return static_cast<const float*>(data)[index];
  const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
  return dtype == DType::kFloat16 ? to_float(Float16{bits}) : to_float(BFloat16{bits});
}

PERCEPTOPS_SHARED void store_float(void* data, DType dtype, std::int64_t index, float value) {
  if (dtype == DType::kFloat32) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<std::uint16_t*>(data)[index] =
        dtype == DType::kFloat16 ? from_float<Float16>(value).bits : from_float<BFloat16>(value).bits;
  }
}

PERCEPTOPS_SHARED float round_to(DType dtype, float value) {
  if (dtype == DType::kFloat32) return value;
  return dtype == DType::kFloat16 ? to_float(from_float<Float16>(value))
                                  : to_float(from_float<BFloat16>(value));
}

/// Calls `visit` with a value of the C++ type that stores a floating-point `dtype`.
template <class Visit>
decltype(auto) with_float_type(DType dtype, const Visit& visit) {
  if (dtype == DType::kFloat16) return visit(Float16{});
  if (dtype == DType::kBFloat16) return visit(BFloat16{});
  return visit(float{});
}

/// A count read from a tensor, made safe to loop to.
PERCEPTOPS_SHARED std::int32_t clamp_count(std::int32_t count, std::int32_t capacity) {
  if (count < 0) return 0;
  return count < capacity ? count : capacity;
}

template <class T>
PERCEPTOPS_SHARED constexpr T ceil_div(T a, std::type_identity_t<T> b) {
  return (a + b - 1) / b;
}

/// On a GPU this bypasses L1, as a load must in a kernel that has not yet awaited the one before it.
template <class T>
PERCEPTOPS_SHARED T load_fresh(const T* address) {
#ifdef __CUDA_ARCH__
  return __ldcg(address);
#else
  return *address;
#endif
}

}  // namespace perceptops
