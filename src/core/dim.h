#pragma once

#include <cstdint>
#include <ostream>

#include "perceptops/tensor.h"

namespace perceptops {

class Dim;

/// A host's arithmetic on extents that are not known yet, such as TensorRT's expression builder.
class DimAlgebra {
 public:
  virtual ~DimAlgebra() = default;

  /// At least one operand is a symbol of this algebra; the other may be a number.
  virtual Dim add(const Dim& a, const Dim& b) = 0;
  virtual Dim multiply(const Dim& a, const Dim& b) = 0;
};

/// An extent in a shape rule: a number, an upper bound, a host's symbol, or plainly unknown.
class Dim {
 public:
  Dim() = default;
  Dim(std::int64_t number) : number_(number) {}  // NOLINT(google-explicit-constructor): rules mix the two

  /// Without an algebra the symbol is only carried along, and arithmetic on it gives unknown().
  static Dim symbolic(const void* symbol, DimAlgebra* algebra);
  static Dim unknown() { return symbolic(nullptr, nullptr); }

  /// The extent of an output that only the data can tell. See Backend::count.
  static Dim counted();

  /// It counts as this number, but may equal any smaller one.
  static Dim at_most(std::int64_t bound);

  [[nodiscard]] bool known() const { return known_; }
  [[nodiscard]] bool is_counted() const { return !known_ && number_ == kCountedExtent; }
  [[nodiscard]] std::int64_t number() const { return number_; }
  [[nodiscard]] const void* symbol() const { return symbol_; }

  /// False only when the two surely differ.
  [[nodiscard]] bool may_equal(const Dim& other) const {
    return !known_ || !other.known_ || number_ == other.number_ ||
           (number_ > other.number_ ? is_bound_ : other.is_bound_);
  }
  [[nodiscard]] bool exceeds(std::int64_t limit) const { return known_ && number_ > limit; }
  [[nodiscard]] bool below(std::int64_t limit) const { return known_ && number_ < limit; }

  /// Numbers saturate, so a result that is too large fails the limit check instead of wrapping.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend std::ostream& operator<<(std::ostream& out, const Dim& dim);

 private:
  /// The algebra that can combine the two, if there is one.
  static DimAlgebra* algebra_of(const Dim& a, const Dim& b);

  std::int64_t number_ = 0;
  const void* symbol_ = nullptr;
  DimAlgebra* algebra_ = nullptr;
  bool known_ = true;
  bool is_bound_ = false;
};

using SymbolicShape = BasicShape<Dim>;

}  // namespace perceptops
