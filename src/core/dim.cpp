#include "core/dim.h"

#include <limits>

namespace perceptops {
namespace {

constexpr std::int64_t kSaturated = std::numeric_limits<std::int64_t>::max();

}  // namespace

Dim Dim::symbolic(const void* symbol, DimAlgebra* algebra) {
  Dim dim;
  dim.symbol_ = symbol;
  dim.algebra_ = algebra;
  dim.known_ = false;
  return dim;
}

Dim Dim::counted() {
  Dim dim = unknown();
  dim.number_ = kCountedExtent;
  return dim;
}

Dim Dim::at_most(std::int64_t bound) {
  Dim dim(bound);
  dim.is_bound_ = true;
  return dim;
}

DimAlgebra* Dim::algebra_of(const Dim& a, const Dim& b) {
  if (a.known_) return b.algebra_;
  return b.known_ || b.algebra_ == a.algebra_ ? a.algebra_ : nullptr;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.known_ && b.known_) {
    std::int64_t sum = 0;
    if (__builtin_add_overflow(a.number_, b.number_, &sum)) sum = kSaturated;
    return a.is_bound_ || b.is_bound_ ? Dim::at_most(sum) : sum;
  }
  DimAlgebra* algebra = Dim::algebra_of(a, b);
  return algebra != nullptr ? algebra->add(a, b) : Dim::unknown();
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.known_ && b.known_) {
    std::int64_t product = 0;
    if (__builtin_mul_overflow(a.number_, b.number_, &product)) product = kSaturated;
    return a.is_bound_ || b.is_bound_ ? Dim::at_most(product) : product;
  }
  DimAlgebra* algebra = Dim::algebra_of(a, b);
  return algebra != nullptr ? algebra->multiply(a, b) : Dim::unknown();
}

std::ostream& operator<<(std::ostream& out, const Dim& dim) {
  return dim.known_ ? out << dim.number_ : out << '?';
}

}  // namespace perceptops
