#include "hosts/tensorrt/fields.h"

#include <cstring>

#include "core/limits.h"
#include "core/scalar.h"
#include "hosts/tensorrt/tensors.h"

namespace perceptops::tensorrt {
namespace {

using FieldType = trt::PluginFieldType;

constexpr std::int32_t kFormat = 1;
constexpr std::string_view kFormatField = "perceptops_format";
constexpr std::string_view kWorkspaceField = "perceptops_workspace";
constexpr std::string_view kReleaseField = "perceptops_sized_by";
constexpr std::string_view kStoredPrefix = "perceptops.";
constexpr std::int32_t kMaxFieldLength = 1 << 20;
constexpr std::string_view kRebuild = "build the engine again from its ONNX file";

FieldType field_type(const AttributeSpec& spec) {
  return spec.kind == AttributeKind::kFloat32 ? FieldType::kFLOAT32 : FieldType::kINT32;
}

const trt::PluginField* find_field(const trt::PluginFieldCollection* fields, std::string_view name) {
  if (fields == nullptr) return nullptr;
  for (const trt::PluginField& field : array_of("fields", fields->fields, fields->nbFields)) {
    if (field.name != nullptr && field.name == name && field.data != nullptr) return &field;
  }
  return nullptr;
}

/// A copy, because nothing promises that a field's data is aligned.
template <class Number>
std::vector<Number> values_of(const trt::PluginField& field) {
  if (field.length < 1 || field.length > kMaxFieldLength) {
    reject(field.name, text("1 to ", kMaxFieldLength, " values"), field.length);
  }
  std::vector<Number> values(static_cast<std::size_t>(field.length));
  std::memcpy(values.data(), field.data, values.size() * sizeof(Number));
  return values;
}

template <class Number>
AttributeValue widened(const trt::PluginField& field) {
  AttributeValue numbers;
  for (const Number value : values_of<Number>(field)) {
    if constexpr (std::is_arithmetic_v<Number>) {
      numbers.push_back(static_cast<double>(value));
    } else {
      numbers.push_back(to_float(value));
    }
  }
  return numbers;
}

AttributeValue numbers_of(const trt::PluginField& field) {
  switch (field.type) {
    case FieldType::kFLOAT16:
      return widened<Float16>(field);
    case FieldType::kBF16:
      return widened<BFloat16>(field);
    case FieldType::kFLOAT32:
      return widened<float>(field);
    case FieldType::kFLOAT64:
      return widened<double>(field);
    case FieldType::kINT8:
      return widened<std::int8_t>(field);
    case FieldType::kINT16:
      return widened<std::int16_t>(field);
    case FieldType::kINT32:
      return widened<std::int32_t>(field);
    case FieldType::kINT64:
      return widened<std::int64_t>(field);
    default:
      reject(field.name, "numbers", text("a field of PluginFieldType ", static_cast<int>(field.type)));
  }
}

BoundNode read_node(const ResolvedNode& type, const trt::PluginFieldCollection* fields,
                    std::string_view prefix) {
  Attributes attributes;
  for (const AttributeSpec& spec : type.attributes) {
    const trt::PluginField* field = find_field(fields, text(prefix, spec.name));
    if (field != nullptr) attributes.emplace(spec.name, numbers_of(*field));
  }
  return {type, attributes};
}

void check_format(const trt::PluginField* field) {
  if (field == nullptr) {
    reject("engine", "one built with perceptops",
           text("one built with another plugin of this name: ", kRebuild));
  }
  const AttributeValue format = numbers_of(*field);
  if (format != AttributeValue{kFormat}) {
    reject(kFormatField, kFormat, text(list_text(format), ": upgrade perceptops, or ", kRebuild));
  }
}

std::vector<std::int64_t> flattened(const Reservation& reservation) {
  std::vector<std::int64_t> numbers{static_cast<std::int64_t>(reservation.bytes)};
  for (const Input& input : reservation.inputs) {
    numbers.push_back(static_cast<std::int64_t>(tensorrt_type(input.dtype)));
    numbers.push_back(input.shape.rank());
    numbers.insert(numbers.end(), input.shape.begin(), input.shape.end());
  }
  return numbers;
}

Reservation read_reservation(const trt::PluginField& field) {
  if (field.type != FieldType::kINT64) reject(kWorkspaceField, "int64 values", "another type");
  const std::vector<std::int64_t> numbers = values_of<std::int64_t>(field);
  std::size_t position = 0;
  const auto next = [&](std::int64_t limit) {
    if (position == numbers.size()) reject(kWorkspaceField, "whole shapes", "one that is cut off");
    expect_between(kWorkspaceField, numbers[position], 0, limit);
    return numbers[position++];
  };
  Reservation reservation{static_cast<std::size_t>(next(INT64_MAX)), {}};
  while (position < numbers.size()) {
    Input& input = reservation.inputs.emplace_back();
    input.dtype = type_of(static_cast<trt::DataType>(next(INT32_MAX)));
    for (std::int64_t rank = next(kMaxRank); rank > 0; --rank) input.shape.push_back(next(kMaxElements));
  }
  return reservation;
}

}  // namespace

void FieldList::declare(std::string_view name, trt::PluginFieldType type, std::int32_t length) {
  fields_.push_back({names_.emplace_back(name).c_str(), nullptr, type, length});
  collection_ = {static_cast<std::int32_t>(fields_.size()), fields_.data()};
}

void declare_node_fields(const ResolvedNode& type, FieldList& fields) {
  for (const AttributeSpec& spec : type.attributes) fields.declare(spec.name, field_type(spec), spec.length);
}

PluginState read_node_fields(const ResolvedNode& type, const trt::PluginFieldCollection* fields) {
  return on_behalf_of(type.node->name, [&] { return PluginState{read_node(type, fields, "")}; });
}

void write_stored_fields(const PluginState& state, FieldList& fields) {
  fields.add(kFormatField, FieldType::kINT32, std::vector{kFormat});
  const Attributes attributes = state.node.attributes();
  for (const AttributeSpec& spec : state.node.type().attributes) {
    const auto found = attributes.find(spec.name);
    if (found == attributes.end() || found->second.empty()) continue;  // an empty list is the default
    const AttributeValue& value = found->second;
    const std::string name = text(kStoredPrefix, spec.name);
    if (field_type(spec) == FieldType::kFLOAT32) {
      fields.add(name, FieldType::kFLOAT32, std::vector<float>(value.begin(), value.end()));
    } else {
      fields.add(name, FieldType::kINT32, std::vector<std::int32_t>(value.begin(), value.end()));
    }
  }
  if (!state.reservation) return;
  fields.add(kWorkspaceField, FieldType::kINT64, flattened(*state.reservation));
  if (state.reservation->by_this_release)
    fields.add(kReleaseField, FieldType::kINT32, std::vector{PERCEPTOPS_VERSION_PARTS});
}

PluginState read_stored_fields(const ResolvedNode& type, const trt::PluginFieldCollection* fields) {
  return on_behalf_of(type.node->name, [&] {
    check_format(find_field(fields, kFormatField));
    PluginState state{read_node(type, fields, kStoredPrefix)};
    if (const trt::PluginField* field = find_field(fields, kWorkspaceField)) {
      Reservation& reserved = state.reservation.emplace(read_reservation(*field));
      const trt::PluginField* release = find_field(fields, kReleaseField);
      reserved.by_this_release =
          release != nullptr && numbers_of(*release) == AttributeValue{PERCEPTOPS_VERSION_PARTS};
      const std::size_t needed = state.node.workspace_up_to(reserved.inputs, Device::kCuda).minimum;
      if (needed > reserved.bytes) {
        reject("workspace", text(needed, " bytes"),
               text(reserved.bytes, " from an earlier release: ", kRebuild));
      }
    }
    return state;
  });
}

}  // namespace perceptops::tensorrt
