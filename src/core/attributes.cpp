#include "core/attributes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/errors.h"

namespace perceptops {
namespace {

bool is_int32(double number) {
  using Limits = std::numeric_limits<std::int32_t>;
  return number >= Limits::min() && number <= Limits::max() && number == std::trunc(number);
}

bool is_float32(double number) {
  return !std::isfinite(number) || std::abs(number) <= std::numeric_limits<float>::max();
}

}  // namespace

void AttributeSpec::check(std::span<const double> value) const {
  if (length != kAnyLength && std::ssize(value) != length) {
    reject(name, text(length, length == 1 ? " value" : " values"), value.size());
  }
  for (const double number : value) {
    if (kind == AttributeKind::kFlag && number != 0 && number != 1) reject(name, "0 or 1", number);
    if (kind == AttributeKind::kChoice &&
        !(is_int32(number) && number >= 0 && number < static_cast<double>(choices.size()))) {
      reject(name, text("a position in ", list_text(choices)), number);
    }
    if (kind == AttributeKind::kInt32 && !is_int32(number)) reject(name, "a 32-bit integer", number);
    if (kind == AttributeKind::kFloat32 && !is_float32(number)) reject(name, "a 32-bit float", number);
  }
}

void expect_finite(std::string_view attribute, std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    reject(attribute, "finite numbers", list_text(values));
  }
}

}  // namespace perceptops
