#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace perceptops {

/// Attribute values as hosts hand them over. Exporters mix integers, floats and one-element lists freely,
/// so each is a list of doubles, which hold every int32 and float exactly.
using AttributeValue = std::vector<double>;
using Attributes = std::map<std::string, AttributeValue, std::less<>>;

enum class AttributeKind : std::uint8_t { kInt32, kFloat32, kFlag, kChoice };

struct AttributeSpec {
  static constexpr int kAnyLength = 0;

  std::string_view name;
  AttributeKind kind = AttributeKind::kInt32;
  int length = 1;
  int added = 0;                                ///< As in Port.
  std::span<const std::string_view> choices{};  ///< A choice's value is a position in these.

  /// Rejects a wrong length, and a number that the kind cannot hold.
  void check(std::span<const double> value) const;
};

/// Rejects NaN and infinities.
void expect_finite(std::string_view attribute, std::span<const float> values);

}  // namespace perceptops
