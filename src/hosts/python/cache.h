#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

namespace perceptops::python {

/// The bytes of all that a cached value depends on.
class Key {
 public:
  Key() { bytes_.reserve(kUsualBytes); }

  template <class Number>
    requires std::is_scalar_v<Number>
  void add(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  /// With its length, so that neighbours cannot run into each other.
  template <class Range>
  void add_all(const Range& numbers) {
    const auto count = static_cast<std::size_t>(numbers.end() - numbers.begin());
    add(count);
    bytes_.append(reinterpret_cast<const char*>(std::to_address(numbers.begin())),
                  count * sizeof(*numbers.begin()));
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  static constexpr std::size_t kUsualBytes = 768;  // NMS's key, the longest, is about 600

  std::string bytes_;
};

/// The GIL guards it. A value outlives its entry for as long as a call holds it.
template <class Value>
class Cache {
 public:
  template <class Make>
  std::shared_ptr<const Value> find_or_make(const Key& key, const Make& make) {
    if (const auto found = values_.find(key.bytes()); found != values_.end()) return found->second;
    std::shared_ptr<const Value> value = make();
    if (values_.size() >= kMostEntries) values_.clear();
    values_.emplace(key.bytes(), value);
    return value;
  }

 private:
  /// More than a model's layers. Shapes that never repeat fill it, and then cost little more than with none.
  static constexpr std::size_t kMostEntries = 512;

  std::unordered_map<std::string, std::shared_ptr<const Value>> values_;
};

}  // namespace perceptops::python
