#include "support/array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "support/random.h"

namespace perceptops::test {
namespace {

struct HalfFormat {
  int fraction_bits, bias, infinity;
};

HalfFormat format_of(DType dtype) {
  return dtype == DType::kFloat16 ? HalfFormat{10, 15, 0x7C00} : HalfFormat{7, 127, 0x7F80};
}

std::vector<float> magnitudes_of(DType dtype) {
  const auto [fraction_bits, bias, infinity] = format_of(dtype);
  std::vector<float> magnitudes(0x8000, kNan);
  for (int code = 0; code < infinity; ++code) {
    const int exponent = std::max(code >> fraction_bits, 1);
    const int steps = code - ((exponent - 1) << fraction_bits);
    magnitudes[code] = static_cast<float>(std::ldexp(steps, exponent - bias - fraction_bits));
  }
  magnitudes[infinity] = kInf;
  return magnitudes;
}

template <class T>
T load(const Bytes& bytes, Index index) {
  T value;
  std::memcpy(&value, &bytes[index * sizeof(T)], sizeof(T));
  return value;
}

template <class T>
void store(Bytes& bytes, Index index, T value) {
  std::memcpy(&bytes[index * sizeof(T)], &value, sizeof(T));
}

}  // namespace

std::uint16_t encode_half(DType dtype, double value) {
  const auto [fraction_bits, bias, infinity] = format_of(dtype);
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | 0x7FFF;
  if (std::isinf(value)) return sign | infinity;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const int steps = static_cast<int>(std::rint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + steps, infinity);
}

float decode_half(DType dtype, std::uint16_t bits) {
  static const std::vector<float> float16 = magnitudes_of(DType::kFloat16);
  static const std::vector<float> bfloat16 = magnitudes_of(DType::kBFloat16);
  const float magnitude = (dtype == DType::kFloat16 ? float16 : bfloat16)[bits & 0x7FFF];
  return bits >= 0x8000 ? -magnitude : magnitude;
}

float rounded(DType dtype, double value) {
  return dtype == DType::kFloat32 ? static_cast<float>(value) : decode_half(dtype, encode_half(dtype, value));
}

Array::Array(DType type, const Shape& extents)
    : dtype(type), shape(extents), bytes(element_count(extents) * size_of(type)) {}

Array::Array(DType type, const Shape& extents, const std::function<double(Index)>& element)
    : Array(type, extents) {
  for (Index i = 0, count = size(); i < count; ++i) set(i, element(i));
}

Array Array::of(DType type, const Shape& extents, const std::vector<double>& elements) {
  return {type, extents, [&](Index i) { return elements.at(i); }};
}

double Array::operator[](Index index) const {
  if (dtype == DType::kFloat32) return load<float>(bytes, index);
  if (dtype == DType::kFloat64) return load<double>(bytes, index);
  if (dtype == DType::kInt32) return load<std::int32_t>(bytes, index);
  if (dtype == DType::kInt64) return static_cast<double>(load<std::int64_t>(bytes, index));
  if (size_of(dtype) == 1) return load<std::uint8_t>(bytes, index);
  return decode_half(dtype, load<std::uint16_t>(bytes, index));
}

void Array::set(Index index, double value) {
  if (dtype == DType::kFloat32) {
    store(bytes, index, static_cast<float>(value));
  } else if (dtype == DType::kFloat64) {
    store(bytes, index, value);
  } else if (dtype == DType::kInt32) {
    store(bytes, index, static_cast<std::int32_t>(value));
  } else if (dtype == DType::kInt64) {
    store(bytes, index, static_cast<std::int64_t>(value));
  } else if (size_of(dtype) == 1) {
    store(bytes, index, static_cast<std::uint8_t>(value));
  } else {
    store(bytes, index, encode_half(dtype, value));
  }
}

bool same_bytes(const Array& a, const Array& b) {
  if (a.bytes.size() != b.bytes.size()) return false;
  return a.bytes.empty() || std::memcmp(a.bytes.data(), b.bytes.data(), a.bytes.size()) == 0;
}

static_assert(std::endian::native == std::endian::little);

std::uint64_t Array::bits(Index index) const {
  std::uint64_t value = 0;
  std::memcpy(&value, &bytes[index * size_of(dtype)], size_of(dtype));
  return value;
}

void Array::set_bits(Index index, std::uint64_t value) {
  std::memcpy(&bytes[index * size_of(dtype)], &value, size_of(dtype));
}

}  // namespace perceptops::test
