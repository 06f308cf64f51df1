#pragma once

#include "ops/attention/cuda_taps.cuh"

// What the gather loads, kept as it came: converting it would wait for the load.
namespace perceptops::attention {

/// `base + index * stride` in one instruction. Written in C++, or as mad.wide, it takes up to three.
__device__ inline const std::byte* advance(const std::byte* base, unsigned index, unsigned stride) {
  const std::byte* address = nullptr;
  asm("{ .reg .u32 low, high; mov.b64 {low, high}, %3;"
      "  mad.lo.cc.u32 low, %1, %2, low; madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
      : "=l"(address)
      : "r"(index), "r"(stride), "l"(base));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// kWidth channels. 16-bit ones stay packed in words, which the compiler would otherwise take apart.
template <class T, int kWidth>
struct Channels {
  cuda::Vector<std::conditional_t<kWidth == 1, T, std::uint32_t>, kWidth == 1 ? 1 : 4> packed;

  __device__ float operator[](int i) const {
    if constexpr (kWidth == 1) {
      return to_float(packed.items[0]);
    } else if constexpr (std::is_same_v<T, float>) {
      return float_from_bits(packed.items[i]);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return float_from_bits(i % 2 == 0 ? packed.items[i / 2] << 16 : packed.items[i / 2] & 0xFFFF0000U);
    } else {
      const auto pair = reinterpret_cast<const __half2&>(packed.items[i / 2]);
      return i % 2 == 0 ? __low2float(pair) : __high2float(pair);
    }
  }

  __device__ void add_to(float (&sums)[kWidth], float weight) const {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] = fmaf(weight, (*this)[i], sums[i]);
  }
};

/// One item's locations and weights. Unless `kMixed`, both have the value's type T.
template <class T, bool kAligned, bool kMixed>
class SampleReader {
 public:
  struct Raw {
    std::uint32_t x;  ///< Or both 16-bit coordinates.
    std::uint32_t y = 0;
    std::uint32_t weight;
  };

  __device__ SampleReader(const Sampling& p, std::uint64_t first_sample)
      : locations_(static_cast<const std::byte*>(p.locations) +
                   first_sample * (wide(p.location_type) ? 8 : 4)),
        weights_(static_cast<const std::byte*>(p.weights) + first_sample * (wide(p.weight_type) ? 4 : 2)) {}

  [[nodiscard]] __device__ Raw load(const Sampling& p, unsigned sample) const {
    Raw raw;
    if (wide(p.location_type)) {
      const auto pair = at<Pair<std::uint32_t>>(locations_, sample);
      raw.x = pair.x;
      raw.y = pair.y;
    } else if constexpr (kAligned) {
      raw.x = at<std::uint32_t>(locations_, sample);
    } else {
      const auto pair = at<Pair<std::uint16_t>>(locations_, sample);
      raw.x = pair.x | pair.y << 16;
    }
    raw.weight =
        wide(p.weight_type) ? at<std::uint32_t>(weights_, sample) : at<std::uint16_t>(weights_, sample);
    return raw;
  }

  __device__ static Sample convert(const Sampling& p, const Raw& raw) {
    return {convert(raw.x, p.location_type),
            convert(wide(p.location_type) ? raw.y : raw.x >> 16, p.location_type),
            convert(raw.weight, p.weight_type)};
  }

 private:
  template <class Word>
  struct alignas(kAligned ? 2 * sizeof(Word) : sizeof(Word)) Pair {
    Word x, y;
  };

  template <class Item>
  __device__ static Item at(const std::byte* items, unsigned index) {
    return *reinterpret_cast<const Item*>(advance(items, index, sizeof(Item)));
  }

  __device__ static bool wide(DType dtype) { return sizeof(T) == 4 || (kMixed && dtype == DType::kFloat32); }
  __device__ static float convert(std::uint32_t bits, DType dtype) {
    if constexpr (sizeof(T) == 2) {
      if (!wide(dtype)) return to_float(T{static_cast<std::uint16_t>(bits)});
    }
    return float_from_bits(bits);
  }

  const std::byte* locations_;
  const std::byte* weights_;
};

}  // namespace perceptops::attention
