#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "perceptops/error.h"

namespace perceptops {

/// kNone marks an optional tensor that is left out. A kBool is one byte, 0 or 1.
enum class DType : std::uint8_t {
  kNone,
  kFloat32,
  kFloat16,
  kBFloat16,
  kInt32,
  kInt64,
  kUInt8,
  kBool,
  kFloat64
};

/// Bytes in one element.
std::size_t size_of(DType dtype);

/// NumPy's spelling, such as "float32".
std::string_view name_of(DType dtype);

inline constexpr int kMaxRank = 8;

/// Up to kMaxRank extents, held in place.
template <class Extent>
class BasicShape {
  template <class T>
  using IfExtent = std::enable_if_t<std::is_convertible_v<T, Extent> && !std::is_floating_point_v<T>>;

 public:
  /// An extent of any integer type, so that `{1, values.size() / 4, 4}` is a shape.
  struct AnyExtent {
    template <class T, class = IfExtent<T>>
    AnyExtent(const T& given)  // NOLINT(google-explicit-constructor): it exists to convert
        : value(static_cast<Extent>(given)) {}
    Extent value;
  };

  BasicShape() = default;
  BasicShape(std::initializer_list<AnyExtent> extents) {
    for (const AnyExtent& extent : extents) push_back(extent.value);
  }

  template <class T, class = IfExtent<T>>
  BasicShape(std::initializer_list<T> extents) : BasicShape(extents.begin(), extents.end()) {}

  template <class Iterator, class = decltype(*std::declval<Iterator&>())>
  BasicShape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(Extent(*first));
  }

  void push_back(const Extent& extent) {
    if (rank_ == kMaxRank) {
      throw InvalidArgument("a tensor has at most " + std::to_string(kMaxRank) + " dimensions");
    }
    (*this)[rank_++] = extent;
  }

  [[nodiscard]] int rank() const { return rank_; }
  Extent& operator[](int axis) { return extents_[static_cast<std::size_t>(axis)]; }
  const Extent& operator[](int axis) const { return extents_[static_cast<std::size_t>(axis)]; }
  [[nodiscard]] const Extent* begin() const { return extents_.data(); }
  [[nodiscard]] const Extent* end() const { return extents_.data() + rank_; }

  friend bool operator==(const BasicShape& a, const BasicShape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator!=(const BasicShape& a, const BasicShape& b) { return !(a == b); }

 private:
  std::array<Extent, kMaxRank> extents_{};
  int rank_ = 0;
};

using Shape = BasicShape<std::int64_t>;

/// What describe_outputs() gives for an extent that depends on the inputs' values.
inline constexpr std::int64_t kCountedExtent = -1;

/// The product of the extents. Throws InvalidArgument if one is negative or the product passes 2^40.
std::int64_t element_count(const Shape& shape);

/// A view of memory that the caller owns. `data` needs only its element's alignment.
template <class Pointer>
struct BasicTensor {
  Pointer data = nullptr;
  DType dtype = DType::kNone;
  Shape shape{};

  /// Steps between neighbours, in elements and never negative; empty for dense, row-major memory. Only the
  /// inputs that an operator's header calls strided may be laid out otherwise.
  Shape strides{};

  [[nodiscard]] bool present() const { return dtype != DType::kNone; }
  [[nodiscard]] std::size_t bytes() const {
    return static_cast<std::size_t>(element_count(shape)) * size_of(dtype);
  }
};

using Input = BasicTensor<const void*>;
using Output = BasicTensor<void*>;

/// One operator's output as the next one's input.
inline Input as_input(const Output& output) {
  return {output.data, output.dtype, output.shape, output.strides};
}

}  // namespace perceptops
