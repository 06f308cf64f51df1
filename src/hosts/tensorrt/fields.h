#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/bound_node.h"
#include "hosts/tensorrt/abi.h"

// Plugin fields: those of a model's node, and those that an engine stores. Stored format 1 is:
//
//   perceptops_format      int32: 1
//   perceptops.ATTRIBUTE   int32s or float32s, for each attribute as the node spells it, defaults included
//   perceptops_workspace   optional int64s: bytes, then for each input its DataType, rank and extents
//   perceptops_sized_by    optional int32s: the version of the release that asked for that workspace
//
// Users' engines hold this, so every release reads it.
namespace perceptops::tensorrt {

/// The workspace that an engine set aside for one of its profiles, and the inputs that it was sized for.
struct Reservation {
  std::size_t bytes = 0;
  std::vector<Input> inputs;
  bool by_this_release = true;
};

/// All that a plugin knows.
struct PluginState {
  BoundNode node;
  std::optional<Reservation> reservation{};
};

/// A PluginFieldCollection that owns its names and values.
class FieldList {
 public:
  FieldList() = default;
  FieldList(const FieldList&) = delete;
  FieldList& operator=(const FieldList&) = delete;

  /// A field without data.
  void declare(std::string_view name, trt::PluginFieldType type, std::int32_t length);

  template <class Number>
  void add(std::string_view name, trt::PluginFieldType type, const std::vector<Number>& values) {
    declare(name, type, static_cast<std::int32_t>(values.size()));
    const auto bytes = std::as_bytes(std::span(values));
    fields_.back().data = values_.emplace_back(bytes.begin(), bytes.end()).data();
  }

  [[nodiscard]] const trt::PluginFieldCollection* collection() const { return &collection_; }

 private:
  std::deque<std::string> names_;
  std::deque<std::vector<std::byte>> values_;
  std::vector<trt::PluginField> fields_;
  trt::PluginFieldCollection collection_;
};

/// Lists the attributes that a node may have.
void declare_node_fields(const ResolvedNode& type, FieldList& fields);

/// Takes numbers of any type. Fields of other names, and fields without data, are ignored.
PluginState read_node_fields(const ResolvedNode& type, const trt::PluginFieldCollection* fields);

void write_stored_fields(const PluginState& state, FieldList& fields);

/// Throws InvalidArgument for anything but fields that perceptops stored and this release can run.
PluginState read_stored_fields(const ResolvedNode& type, const trt::PluginFieldCollection* fields);

}  // namespace perceptops::tensorrt
