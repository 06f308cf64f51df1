#include "core/signature.h"

#include <algorithm>
#include <string>

#include "core/errors.h"

namespace perceptops {
namespace {

DType type_at(std::span<const DType> types, std::size_t position) {
  return position < types.size() ? types[position] : DType::kNone;
}

DType type_followed(const Port& port, std::span<const DType> types) {
  return port.like == Port::kUnrelated ? DType::kNone : type_at(types, static_cast<std::size_t>(port.like));
}

bool allows(const Port& port, DType type, std::span<const DType> types) {
  if (type == DType::kNone) return port.presence == Presence::kOptional;
  return std::ranges::count(port.types, type) > 0 || type == type_followed(port, types);
}

std::string allowed_text(const Signature& signature, const Port& port, std::span<const DType> types) {
  std::string allowed;
  for (const DType type : port.types) allowed += text(allowed.empty() ? "" : " or ", name_of(type));
  if (port.like == Port::kUnrelated) return allowed;
  return text(allowed, allowed.empty() ? "" : " or ", "the type of ",
              signature.input_at(static_cast<std::size_t>(port.like)).name, " (",
              name_of(type_followed(port, types)), ")");
}

}  // namespace

const Port& Signature::input_at(std::size_t position) const {
  return inputs[std::min(position, inputs.size() - 1)];
}

bool Signature::accepts(std::span<const DType> types) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!allows(inputs[i], type_at(types, i), types)) return false;
  }
  for (std::size_t i = inputs.size(); i < types.size(); ++i) {
    if (!repeats() || types[i] != types[i - 1]) return false;
  }
  return true;
}

void Signature::check_count(std::size_t count) const {
  if (count > inputs.size() && !repeats())
    reject("inputs", text("at most ", inputs.size(), " tensors"), count);
  for (std::size_t i = count; i < inputs.size(); ++i) {
    if (inputs[i].presence != Presence::kOptional) reject(inputs[i].name, "a tensor", "no tensor");
  }
}

void Signature::check_inputs(std::span<const DType> types) const {
  if (accepts(types)) return;
  if (types.size() > inputs.size()) check_count(types.size());
  // Inputs that others follow go first, so that the blame falls on the one that is wrong.
  for (const bool followers : {false, true}) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = inputs[i];
      const DType type = type_at(types, i);
      if ((port.like != Port::kUnrelated) != followers || allows(port, type, types)) continue;
      reject(port.name, allowed_text(*this, port, types), type == DType::kNone ? "no tensor" : name_of(type));
    }
  }
  const DType repeated = type_at(types, inputs.size() - 1);
  for (std::size_t i = inputs.size(); i < types.size(); ++i) {
    if (types[i] == repeated) continue;
    reject(text(inputs.back().name, "[", i, "]"), text(name_of(repeated), " like the first"),
           name_of(types[i]));
  }
}

DType Signature::output_type(std::size_t output, std::span<const DType> input_types) const {
  const Port& port = outputs[output];
  return port.like == Port::kUnrelated ? port.types.front() : type_followed(port, input_types);
}

std::vector<DType> Signature::possible_types(std::size_t position) const {
  const Port& port = input_at(position);
  std::vector<DType> choices = port.types;
  if (port.like != Port::kUnrelated) {
    for (const DType type : input_at(static_cast<std::size_t>(port.like)).types) {
      if (std::ranges::count(choices, type) == 0) choices.push_back(type);
    }
  }
  return choices;
}

std::vector<std::vector<DType>> Signature::type_combinations() const {
  std::vector<std::vector<DType>> combinations{{}};
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const std::vector<DType> choices = possible_types(position);
    std::vector<std::vector<DType>> longer;
    for (const auto& combination : combinations) {
      for (const DType type : choices) longer.emplace_back(combination).push_back(type);
    }
    combinations = std::move(longer);
  }
  std::erase_if(combinations, [&](const std::vector<DType>& types) { return !accepts(types); });
  return combinations;
}

}  // namespace perceptops
