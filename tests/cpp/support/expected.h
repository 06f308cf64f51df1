#pragma once

#include <string>
#include <vector>

#include "support/array.h"

namespace perceptops::test {

/// The distance from 1 to the next float.
inline constexpr double kEpsilon = 0x1p-23;

/// What an output must hold: either exact bits, or a range for each element.
class Expected {
 public:
  explicit Expected(Array exact) : array_(std::move(exact)) {}

  /// Floats or bytes that are zero until set() says otherwise.
  Expected(DType dtype, const Shape& shape);

  /// Accepts whatever lies within `slack` of `value` before it is rounded, once, to the output's type.
  /// A NaN accepts any NaN.
  void set(Index index, double value, double slack = 0);

  /// For an element that the contract leaves open.
  void accept_anything(Index index);

  /// Describes the first element that is wrong; empty if none is.
  [[nodiscard]] std::string mismatch(const Array& given) const;

 private:
  struct Range {
    double low, high;
  };

  [[nodiscard]] bool accepts(const Array& given, Index index) const;

  Array array_;
  std::vector<Range> ranges_;
};

}  // namespace perceptops::test
