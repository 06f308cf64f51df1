#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "perceptops/tensor.h"

namespace perceptops {

/// kRepeated: the last input, given any number of times, always with one type.
enum class Presence : std::uint8_t { kRequired, kOptional, kRepeated };

/// An input takes any of `types`, or the type of input `like`. An output has its one type, or that input's.
struct Port {
  static constexpr int kUnrelated = -1;

  std::string_view name;
  std::vector<DType> types{};
  int like = kUnrelated;
  Presence presence = Presence::kRequired;
  bool strided = false;  ///< The kernels read it where it lies, by strides_of().

  /// Which of the operator's extensions brought it, from 1. Such an input is optional and comes last.
  int added = 0;

  /// Attributes that are not used when this input is given.
  std::vector<std::string_view> replaces{};

  /// For an output: the attribute whose value is a position in `types`.
  std::string_view chosen_by{};

  /// For an output that is mostly padding. See Call::zeroed.
  bool mostly_zero = false;
};

inline std::vector<DType> float_types() { return {DType::kFloat32, DType::kFloat16, DType::kBFloat16}; }

/// For coordinates, which may be those of a map.
inline std::vector<DType> all_float_types() {
  return {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat64};
}

/// The tensors of an operator or a node, and the rules for their number and types.
struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  [[nodiscard]] bool repeats() const { return inputs.back().presence == Presence::kRepeated; }

  /// The port that serves a position; the position must be one that check_inputs() accepts.
  [[nodiscard]] const Port& input_at(std::size_t position) const;

  /// Whether these are the right number and types of inputs. An input that is left out has DType::kNone.
  [[nodiscard]] bool accepts(std::span<const DType> types) const;

  /// Rejects too many inputs, and too few.
  void check_count(std::size_t count) const;

  /// Rejects what accepts() does not, and names the cause.
  void check_inputs(std::span<const DType> types) const;

  [[nodiscard]] DType output_type(std::size_t output, std::span<const DType> input_types) const;

  /// Every type that an input can have, given suitable types for the others.
  [[nodiscard]] std::vector<DType> possible_types(std::size_t position) const;

  /// Every assignment of types to all the inputs that check_inputs() accepts. A repeated input stands once.
  [[nodiscard]] std::vector<std::vector<DType>> type_combinations() const;
};

}  // namespace perceptops
