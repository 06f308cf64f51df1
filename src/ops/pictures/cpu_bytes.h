#pragma once

#include "cpu/simd.h"

// Between kLanes bytes in memory and a vector of integers.
PERCEPTOPS_BEGIN_SIMD
namespace perceptops::cpu {
inline namespace PERCEPTOPS_ISA {

PERCEPTOPS_SIMD Ints load_bytes(const std::uint8_t* from) {
#if defined(PERCEPTOPS_AVX512)
  return bits_as<Ints>(_mm512_maskz_cvtepu8_epi32(0xFFFF, load<__m128i>(from)));
#elif defined(PERCEPTOPS_AVX2)
  return bits_as<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
#else
  return Ints{from[0], from[1], from[2], from[3]};
#endif
}

/// Each lane is from 0 to 255.
PERCEPTOPS_SIMD void store_bytes(std::uint8_t* to, Ints vector) {
#if defined(PERCEPTOPS_AVX512)
  store(to, _mm512_maskz_cvtepi32_epi8(0xFFFF, bits_as<__m512i>(vector)));
#elif defined(PERCEPTOPS_AVX2)
  const auto both = bits_as<__m256i>(vector);
  const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
  _mm_storeu_si64(to, _mm_packus_epi16(halves, halves));
#else
  using Bytes [[gnu::vector_size(kLanes)]] = std::uint8_t;
  store(to, __builtin_convertvector(vector, Bytes));
#endif
}

}  // namespace PERCEPTOPS_ISA
}  // namespace perceptops::cpu
PERCEPTOPS_END_SIMD
