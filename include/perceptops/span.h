#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>

namespace perceptops {

/// A read-only view of a vector, an array, a std::span or a list in braces. It is meant for parameters: a
/// list in braces lives only until the call returns.
template <class Item>
class Span {
  template <class Range>
  using DataOf = decltype(std::data(std::declval<const Range&>()));

 public:
  Span() = default;
  Span(const Item* first, std::size_t size) : first_(first), size_(size) {}
  Span(std::initializer_list<Item> items) : Span(items.begin(), items.size()) {}

  template <class Iterator, class = decltype(*std::declval<Iterator>())>
  Span(Iterator first, Iterator last)
      : Span(first == last ? nullptr : &*first, static_cast<std::size_t>(last - first)) {}

  template <class Range, class = std::enable_if_t<std::is_convertible_v<DataOf<Range>, const Item*>>>
  Span(const Range& items)  // NOLINT(google-explicit-constructor): callers pass their containers as they are
      : Span(std::data(items), std::size(items)) {}

  [[nodiscard]] const Item* begin() const { return first_; }
  [[nodiscard]] const Item* end() const { return first_ + size_; }

 private:
  const Item* first_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace perceptops
