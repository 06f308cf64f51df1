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

template <class Item>
__device__ Item load_at(const std::byte* items, unsigned index) {
  return *reinterpret_cast<const Item*>(advance(items, index, sizeof(Item)));
}

/// The bits of a float32 if `wide`, and else of a T.
template <class T>
__device__ float convert_bits(std::uint32_t bits, bool wide) {
  if constexpr (sizeof(T) == 2) {
    if (!wide) return to_float(T{static_cast<std::uint16_t>(bits)});
  }
  return float_from_bits(bits);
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

/// Two coordinates, of the value's type T or of float32.
template <class T, bool kAligned>
struct RawPair {
  std::uint32_t x = 0;  ///< Or both 16-bit coordinates.
  std::uint32_t y = 0;

  RawPair() = default;
  __device__ RawPair(const std::byte* pairs, unsigned index, bool wide) {
    if (wide) {
      const auto pair = load_at<Words<std::uint32_t>>(pairs, index);
      x = pair.x;
      y = pair.y;
    } else if constexpr (kAligned) {
      x = load_at<std::uint32_t>(pairs, index);
    } else {
      const auto pair = load_at<Words<std::uint16_t>>(pairs, index);
      x = pair.x | pair.y << 16;
    }
  }

  [[nodiscard]] __device__ float2 convert(bool wide) const {
    return {convert_bits<T>(x, wide), convert_bits<T>(wide ? y : x >> 16, wide)};
  }

 private:
  template <class Word>
  struct alignas(kAligned ? 2 * sizeof(Word) : sizeof(Word)) Words {
    Word x, y;
  };
};

/// One item's locations and weights. Unless `kMixed`, both have the value's type T.
template <class T, bool kAligned, bool kMixed>
class SampleReader {
 public:
  struct Raw {
    RawPair<T, kAligned> location;
    std::uint32_t weight;
  };

  __device__ SampleReader(const Sampling& p, std::uint64_t first_sample)
      : locations_(static_cast<const std::byte*>(p.locations) +
                   first_sample * (wide(p.location_type) ? 8 : 4)),
        weights_(static_cast<const std::byte*>(p.weights) + first_sample * (wide(p.weight_type) ? 4 : 2)) {}

  [[nodiscard]] __device__ Raw load(const Sampling& p, unsigned sample) const {
    return {{locations_, sample, wide(p.location_type)},
            wide(p.weight_type) ? load_at<std::uint32_t>(weights_, sample)
                                : load_at<std::uint16_t>(weights_, sample)};
  }

  __device__ static Sample convert(const Sampling& p, const Raw& raw) {
    const float2 location = raw.location.convert(wide(p.location_type));
    return {location.x, location.y, convert_bits<T>(raw.weight, wide(p.weight_type))};
  }

 private:
  __device__ static bool wide(DType dtype) { return sizeof(T) == 4 || (kMixed && dtype == DType::kFloat32); }

  const std::byte* locations_;
  const std::byte* weights_;
};

}  // namespace perceptops::attention
