#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "perceptops/tensor.h"

namespace perceptops::test {

using Index = std::int64_t;
using Bytes = std::vector<std::byte>;

inline constexpr DType kF32 = DType::kFloat32;
inline constexpr DType kF64 = DType::kFloat64;
inline constexpr DType kF16 = DType::kFloat16;
inline constexpr DType kBf16 = DType::kBFloat16;
inline constexpr DType kI32 = DType::kInt32;
inline constexpr DType kI64 = DType::kInt64;
inline constexpr DType kU8 = DType::kUInt8;
inline constexpr DType kBool = DType::kBool;

/// The nearest float16 or bfloat16, ties to even, worked out from the format's definition.
std::uint16_t encode_half(DType dtype, double value);
float decode_half(DType dtype, std::uint16_t bits);

/// The nearest value of a floating-point type.
float rounded(DType dtype, double value);

/// A tensor in host memory. A default one is an optional input that is left out.
struct Array {
  DType dtype = DType::kNone;
  Shape shape{};
  Bytes bytes{};

  Array() = default;
  Array(DType type, const Shape& extents);  ///< Of zeros.
  Array(DType type, const Shape& extents, const std::function<double(Index)>& element);
  static Array of(DType type, const Shape& extents, const std::vector<double>& elements);

  [[nodiscard]] bool present() const { return dtype != DType::kNone; }
  [[nodiscard]] Index size() const { return element_count(shape); }
  [[nodiscard]] Input view() const { return {bytes.data(), dtype, shape}; }

  [[nodiscard]] double operator[](Index index) const;
  void set(Index index, double value);

  [[nodiscard]] std::uint64_t bits(Index index) const;
  void set_bits(Index index, std::uint64_t value);
};

bool same_bytes(const Array& a, const Array& b);

}  // namespace perceptops::test
