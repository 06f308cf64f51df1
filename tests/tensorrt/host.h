#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>

#include "libraries.h"
#include "nodes.h"

// Plays TensorRT's part towards libperceptops_tensorrt.so.
namespace perceptops::tensorrt {

using Plugin = std::unique_ptr<trt::IPluginV3>;

trt::IPluginV3OneCore& core_of(const Plugin& plugin);
trt::IPluginV3OneBuild& build_of(const Plugin& plugin);
trt::IPluginV3OneRuntime& runtime_of(const Plugin& plugin);

/// A field as an engine file keeps it.
struct StoredField {
  std::string name;
  trt::PluginFieldType type;
  std::int32_t length;
  std::string bytes;

  bool operator==(const StoredField&) const = default;
};
using Fields = std::vector<StoredField>;

template <class Number>
StoredField field_of(std::string name, trt::PluginFieldType type, const std::vector<Number>& values) {
  return {std::move(name), type, static_cast<std::int32_t>(values.size()),
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number))};
}

/// As the ONNX parser passes attributes: whole numbers are integers, whatever the creator declares.
Fields fields_of(const Attributes& attributes);
Fields serialize(const Plugin& plugin);

// One call of TensorRT's each. Nothing, or false, where the plugin reports a failure.
std::optional<std::vector<trt::DataType>> output_types(const Plugin& plugin, const NodeSpec& node);
std::optional<Profile> with_output_shapes(const Plugin& plugin, Profile profile);
bool supports(const Plugin& plugin, const Profile& profile, int position,
              trt::TensorFormat format = trt::TensorFormat::kLINEAR);
bool configure(const Plugin& plugin, const Profile& profile);
std::size_t workspace_size(const Plugin& plugin, const Profile& profile);
bool change_shapes(const Plugin& plugin, const NodeSpec& node);
bool enqueue(const Plugin& plugin, const NodeSpec& node, const std::vector<const void*>& inputs,
             const std::vector<void*>& outputs, void* workspace, void* stream);

class HostTest : public testing::Test {
 protected:
  /// The fields' memory is gone when it returns.
  [[nodiscard]] Plugin create(std::string_view name, const Fields& fields,
                              trt::TensorRTPhase phase = trt::TensorRTPhase::kBUILD,
                              std::string_view plugin_namespace = "") const;
  [[nodiscard]] Plugin create(const NodeSpec& node) const {
    return create(node.name, fields_of(node.attributes));
  }

  /// The plugin of an execution context, by way of a built and stored engine. One copy serves all profiles.
  [[nodiscard]] Plugin deploy(const std::vector<Profile>& profiles) const;
  [[nodiscard]] Plugin deploy(const Profile& profile) const { return deploy(std::vector{profile}); }

  /// Whether an error with these words was logged since the last look.
  [[nodiscard]] testing::AssertionResult logged_error(std::string_view words) const;

  StandIn tensorrt_{11};
  PluginLibrary library_{tensorrt_.logger_finder()};
};

/// For tests that run once for each node.
class NodeTest : public HostTest, public testing::WithParamInterface<Profile> {};

}  // namespace perceptops::tensorrt
