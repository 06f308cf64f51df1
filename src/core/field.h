#pragma once

#include <algorithm>
#include <array>
#include <ranges>
#include <type_traits>

#include "core/attributes.h"

namespace perceptops {

/// Ties an attribute's name to a member of the operator's struct: a number, a bool, an enum, or an array
/// or vector of numbers.
template <class Op, class Member>
struct Field {
  std::string_view name;
  Member Op::* member;

  /// Which of the operator's extensions brought it, from 1. Such a field has a default in the torch schema.
  int added = 0;

  /// The names of an enum's values, in order. An enum without them has two values, and is a flag.
  std::span<const std::string_view> choices{};

  [[nodiscard]] AttributeSpec spec() const {
    if constexpr (!kIsList) {
      return {name, choices.empty() ? kind_of<Member>() : AttributeKind::kChoice, 1, added, choices};
    } else if constexpr (kIsResizable) {
      return {name, kind_of<typename Member::value_type>(), AttributeSpec::kAnyLength, added};
    } else {
      return {name, kind_of<typename Member::value_type>(), std::tuple_size_v<Member>, added};
    }
  }

  [[nodiscard]] AttributeValue get(const Op& op) const {
    if constexpr (kIsList) {
      return AttributeValue((op.*member).begin(), (op.*member).end());
    } else {
      return {static_cast<double>(op.*member)};
    }
  }

  void set(Op& op, const AttributeValue& value) const {
    spec().check(value);
    if constexpr (kIsList) {
      if constexpr (kIsResizable) (op.*member).resize(value.size());
      std::ranges::transform(value, (op.*member).begin(), convert<typename Member::value_type>);
    } else {
      op.*member = convert<Member>(value.front());
    }
  }

 private:
  static constexpr bool kIsList = std::ranges::range<Member>;
  static constexpr bool kIsResizable = requires(Member list) { list.resize(0); };

  template <class T>
  static constexpr AttributeKind kind_of() {
    if (std::is_same_v<T, float>) return AttributeKind::kFloat32;
    return std::is_same_v<T, std::int32_t> ? AttributeKind::kInt32 : AttributeKind::kFlag;
  }

  template <class T>
  static T convert(double number) {
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(number);
    } else {
      return static_cast<T>(static_cast<std::int32_t>(number));
    }
  }
};

template <class Op, class Member, class... More>
Field(std::string_view, Member Op::*, More...) -> Field<Op, Member>;

}  // namespace perceptops
