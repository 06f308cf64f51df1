#include "support/expected.h"

#include <cmath>
#include <ios>

#include "core/errors.h"
#include "support/random.h"

namespace perceptops::test {
namespace {

std::string position_text(Shape shape, Index index) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const Index extent = shape[axis];
    shape[axis] = index % extent;
    index /= extent;
  }
  return list_text(shape);
}

std::string element_text(const Array& array, Index index) {
  return text(array[index], " (0x", std::hex, array.bits(index), ")");
}

}  // namespace

Expected::Expected(DType dtype, const Shape& shape) : ranges_(element_count(shape)) {
  array_.dtype = dtype;
  array_.shape = shape;
}

void Expected::set(Index index, double value, double slack) {
  if (!std::isfinite(value)) slack = 0;
  const DType dtype = size_of(array_.dtype) == 1 ? kF32 : array_.dtype;  // bytes are not rounded
  const auto stored = [&](double end) { return dtype == kF64 ? end : rounded(dtype, end); };
  ranges_[index] = {stored(value - slack), stored(value + slack)};
}

void Expected::accept_anything(Index index) { ranges_[index] = {-HUGE_VALF, HUGE_VALF}; }

bool Expected::accepts(const Array& given, Index index) const {
  if (ranges_.empty()) return given.bits(index) == array_.bits(index);
  const auto [low, high] = ranges_[index];
  const double value = given[index];
  if (std::isnan(value)) return std::isnan(low) || (low == -kInf && high == kInf);
  return low <= value && value <= high;
}

std::string Expected::mismatch(const Array& given) const {
  if (given.dtype != array_.dtype || given.shape != array_.shape) {
    return text("is ", name_of(given.dtype), list_text(given.shape), ", expected ", name_of(array_.dtype),
                list_text(array_.shape));
  }
  if (ranges_.empty() && same_bytes(given, array_)) return "";
  const Index count = given.size();
  Index wrong = 0;
  Index first = 0;
  Index last = 0;
  for (Index i = 0; i < count; ++i) {
    if (accepts(given, i)) continue;
    if (wrong++ == 0) first = i;
    last = i;
  }
  if (wrong == 0) return "";
  return text(
      position_text(given.shape, first), " is ", element_text(given, first), ", expected ",
      ranges_.empty() ? element_text(array_, first) : text(ranges_[first].low, " to ", ranges_[first].high),
      "; ", wrong, " of ", count, " differ, the last at ", position_text(given.shape, last));
}

}  // namespace perceptops::test
