#include "nodes.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "hosts/tensorrt/tensors.h"
#include "support/sample_call.h"

namespace perceptops::tensorrt {
namespace {

/// The nodes whose stored bytes or messages the tests spell out. `b` is the batch, and `n` is dynamic too.
std::vector<NodeSpec> spelled_out(std::int64_t b, std::int64_t n) {
  constexpr auto kF32 = trt::DataType::kFLOAT;
  constexpr auto kBf16 = trt::DataType::kBF16;
  constexpr auto kI32 = trt::DataType::kINT32;
  return {{"EfficientNMS_TRT",
           {{"score_threshold", {0.25}},
            {"iou_threshold", {0.5}},
            {"max_output_boxes", {7}},
            {"background_class", {-1}},
            {"score_activation", {0}},
            {"box_coding", {0}}},
           {{kF32, {b, n, 4}}, {kF32, {b, n, 3}}},
           {{kI32, {b, 1}}, {kF32, {b, 7, 4}}, {kF32, {b, 7}}, {kI32, {b, 7}}}},
          {"TopkLastDim",
           {{"type_id", {7}}, {"k", {3}}, {"is_largest", {1}}, {"axis", {1}}},
           {{kBf16, {b, n, 2}}},
           {{kBf16, {b, 3, 2}}, {kI32, {b, 3, 2}}}},
          {"FlattenConcat_TRT",
           {{"axis", {2}}, {"ignoreBatch", {0}}},
           {{kF32, {b, 3, n, n}}, {kF32, {b, 5}}, {kF32, {b, n}}},
           {{kF32, {b, 1, (3 * n * n) + 5 + n, 1}}}}};
}

template <class Tensor>
TensorSpec spec_of(const Tensor& tensor) {
  return {tensorrt_type(tensor.dtype), {tensor.shape.begin(), tensor.shape.end()}};
}

/// From the table of sample calls. `turn` picks among the combinations of types.
NodeSpec node_at(const ResolvedNode& type, std::int64_t b, std::int64_t n, std::size_t turn) {
  for (const NodeSpec& node : spelled_out(b, n)) {
    if (node.name == type.node->name) return node;
  }
  test::SampleCall call = test::sample_call(type, [&, next = 0U]() mutable {
    ++next;
    return next > 2 ? 4 : std::array{b, n}[next - 1U];
  });
  const auto combinations = type.signature.type_combinations();
  const std::vector<DType>& types = combinations[combinations.size() - 1 - (turn % combinations.size())];
  NodeSpec node{std::string(type.node->name), call.attributes, {}, {}};
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    call.inputs[i].dtype = types[std::min(i, types.size() - 1)];
    node.inputs.push_back(spec_of(call.inputs[i]));
  }
  for (const Output& output : BoundNode(type, call.attributes).describe_outputs(call.inputs)) {
    node.outputs.push_back(spec_of(output));
  }
  return node;
}

}  // namespace

std::vector<Profile> profiles() {
  std::vector<Profile> all;
  for (const ResolvedNode& type : all_nodes()) {
    all.push_back({node_at(type, 1, 5, all.size()), node_at(type, 3, 301, all.size())});
  }
  return all;
}

Profile profile_of(std::string_view name) {
  for (const Profile& profile : profiles()) {
    if (profile.largest.name == name) return profile;
  }
  throw std::runtime_error("there is no node " + std::string(name));
}

}  // namespace perceptops::tensorrt
