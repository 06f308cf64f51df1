#include "host.h"

#include <algorithm>
#include <cmath>

#include "expressions.h"

namespace perceptops::tensorrt {
namespace {

using FieldType = trt::PluginFieldType;

template <class Interface>
Interface& capability(const Plugin& plugin, trt::PluginCapabilityType type) {
  if (plugin == nullptr) throw std::runtime_error("there is no plugin");
  return dynamic_cast<Interface&>(*plugin->getCapabilityInterface(type));
}

template <class Item>
std::int32_t count_of(const std::vector<Item>& items) {
  return static_cast<std::int32_t>(items.size());
}

/// The rank is kept even where it is too large, as a broken host might pass it.
trt::Dims dims_of(const std::vector<std::int64_t>& extents) {
  trt::Dims dims{count_of(extents), {}};
  std::copy_n(extents.begin(), std::min(extents.size(), std::size(dims.d)), std::begin(dims.d));
  return dims;
}

std::vector<trt::PluginTensorDesc> descs_of(const std::vector<TensorSpec>& tensors) {
  std::vector<trt::PluginTensorDesc> descs(tensors.size());
  std::ranges::transform(tensors, descs.begin(), [](const TensorSpec& tensor) {
    return trt::PluginTensorDesc{dims_of(tensor.dims), tensor.type, trt::TensorFormat::kLINEAR, 1};
  });
  return descs;
}

/// The inputs and then the outputs, with -1 for each dynamic extent.
std::vector<trt::DynamicPluginTensorDesc> dynamic_descs(const Profile& profile) {
  std::vector<trt::DynamicPluginTensorDesc> all;
  for (const auto side : {&NodeSpec::inputs, &NodeSpec::outputs}) {
    const auto smallest = descs_of(profile.smallest.*side);
    const auto largest = descs_of(profile.largest.*side);
    for (std::size_t i = 0; i < largest.size(); ++i) {
      trt::PluginTensorDesc desc = largest[i];
      std::ranges::transform(smallest[i].dims.d, largest[i].dims.d, std::begin(desc.dims.d),
                             [](std::int64_t low, std::int64_t high) { return low == high ? low : -1; });
      all.push_back({desc, smallest[i].dims, largest[i].dims, smallest[i].dims});
    }
  }
  return all;
}

}  // namespace

trt::IPluginV3OneCore& core_of(const Plugin& plugin) {
  return capability<trt::IPluginV3OneCore>(plugin, trt::PluginCapabilityType::kCORE);
}

trt::IPluginV3OneBuild& build_of(const Plugin& plugin) {
  return capability<trt::IPluginV3OneBuild>(plugin, trt::PluginCapabilityType::kBUILD);
}

trt::IPluginV3OneRuntime& runtime_of(const Plugin& plugin) {
  return capability<trt::IPluginV3OneRuntime>(plugin, trt::PluginCapabilityType::kRUNTIME);
}

Fields fields_of(const Attributes& attributes) {
  Fields fields;
  for (const auto& [name, value] : attributes) {
    const bool whole = std::ranges::all_of(
        value, [](double number) { return std::isfinite(number) && number == std::trunc(number); });
    fields.push_back(
        whole ? field_of(name, FieldType::kINT32, std::vector<std::int32_t>(value.begin(), value.end()))
              : field_of(name, FieldType::kFLOAT32, std::vector<float>(value.begin(), value.end())));
  }
  return fields;
}

Fields serialize(const Plugin& plugin) {
  const trt::PluginFieldCollection* stored = runtime_of(plugin).getFieldsToSerialize();
  if (stored == nullptr) throw std::runtime_error("getFieldsToSerialize failed");
  Fields fields;
  for (const trt::PluginField& field :
       std::span(stored->fields, static_cast<std::size_t>(stored->nbFields))) {
    const std::size_t bytes =
        static_cast<std::size_t>(field.length) * (field.type == FieldType::kINT64 ? 8 : 4);
    fields.push_back({field.name, field.type, field.length, {static_cast<const char*>(field.data), bytes}});
  }
  return fields;
}

std::optional<std::vector<trt::DataType>> output_types(const Plugin& plugin, const NodeSpec& node) {
  std::vector<trt::DataType> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), &TensorSpec::type);
  std::vector<trt::DataType> outputs(node.outputs.size());
  if (build_of(plugin).getOutputDataTypes(outputs.data(), count_of(outputs), inputs.data(),
                                          count_of(inputs)) != 0)
    return {};
  return outputs;
}

std::optional<Profile> with_output_shapes(const Plugin& plugin, Profile profile) {
  ExpressionBuilder builder;
  const auto descs = dynamic_descs(profile);
  std::vector<trt::DimsExprs> inputs(profile.largest.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].nbDims = descs[i].max.nbDims;
    std::ranges::transform(descs[i].min.d, descs[i].max.d, std::begin(inputs[i].d),
                           [&](std::int64_t low, std::int64_t high) { return builder.extent(low, high); });
  }
  std::vector<trt::DimsExprs> outputs(profile.largest.outputs.size());
  if (build_of(plugin).getOutputShapes(inputs.data(), count_of(inputs), nullptr, 0, outputs.data(),
                                       count_of(outputs), builder) != 0)
    return {};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    auto& smallest = profile.smallest.outputs[i].dims = {};
    auto& largest = profile.largest.outputs[i].dims = {};
    for (const auto* extent : std::span(outputs[i].d).first(static_cast<std::size_t>(outputs[i].nbDims))) {
      smallest.push_back(Expression::of(*extent).smallest);
      largest.push_back(Expression::of(*extent).largest);
    }
  }
  return profile;
}

bool supports(const Plugin& plugin, const Profile& profile, int position, trt::TensorFormat format) {
  // The array ends at the position, so that AddressSanitizer sees a read past it.
  const auto all = dynamic_descs(profile);
  std::vector known(all.begin(), all.begin() + position + 1);
  known.back().desc.format = format;
  return build_of(plugin).supportsFormatCombination(position, known.data(), count_of(profile.largest.inputs),
                                                    count_of(profile.largest.outputs));
}

bool configure(const Plugin& plugin, const Profile& profile) {
  const auto all = dynamic_descs(profile);
  const std::int32_t inputs = count_of(profile.largest.inputs);
  return build_of(plugin).configurePlugin(all.data(), inputs, all.data() + inputs, count_of(all) - inputs) ==
         0;
}

std::size_t workspace_size(const Plugin& plugin, const Profile& profile) {
  const auto all = dynamic_descs(profile);
  const std::int32_t inputs = count_of(profile.largest.inputs);
  return build_of(plugin).getWorkspaceSize(all.data(), inputs, all.data() + inputs, count_of(all) - inputs);
}

bool change_shapes(const Plugin& plugin, const NodeSpec& node) {
  return runtime_of(plugin).onShapeChange(descs_of(node.inputs).data(), count_of(node.inputs),
                                          descs_of(node.outputs).data(), count_of(node.outputs)) == 0;
}

bool enqueue(const Plugin& plugin, const NodeSpec& node, const std::vector<const void*>& inputs,
             const std::vector<void*>& outputs, void* workspace, void* stream) {
  return runtime_of(plugin).enqueue(descs_of(node.inputs).data(), descs_of(node.outputs).data(),
                                    inputs.data(), outputs.data(), workspace,
                                    static_cast<cudaStream_t>(stream)) == 0;
}

Plugin HostTest::create(std::string_view name, const Fields& fields, trt::TensorRTPhase phase,
                        std::string_view plugin_namespace) const {
  Fields copy = fields;
  std::vector<trt::PluginField> views;
  for (StoredField& field : copy) {
    field.bytes.insert(0, 1, '\0');  // Misaligns the data.
    views.push_back({field.name.c_str(), field.bytes.data() + 1, field.type, field.length});
  }
  const trt::PluginFieldCollection collection{count_of(views), views.data()};
  return Plugin(library_.creator(name, plugin_namespace).createPlugin("node_7", &collection, phase));
}

Plugin HostTest::deploy(const std::vector<Profile>& profiles) const {
  const Plugin built = create(profiles.front().largest);
  for (const Profile& profile : profiles) {
    if (!configure(built, profile)) throw std::runtime_error(tensorrt_.take_log());
  }
  const Plugin opened = create(profiles.front().largest.name, serialize(built), trt::TensorRTPhase::kRUNTIME);
  return Plugin(runtime_of(opened).attachToContext(nullptr));
}

testing::AssertionResult HostTest::logged_error(std::string_view words) const {
  const std::string log = tensorrt_.take_log();
  const std::size_t error = log.find("1 perceptops: layer 'node_7': ");
  if (error != std::string::npos && log.find(words, error) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no error with \"" << words << "\" in the log:\n" << log;
}

INSTANTIATE_TEST_SUITE_P(Every, NodeTest, testing::ValuesIn(profiles()), testing::PrintToStringParamName());

}  // namespace perceptops::tensorrt
