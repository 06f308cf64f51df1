#include "core/description.h"
#include "ops/attention/inputs.h"
#include "ops/attention/problem.h"
#include "perceptops/deformable_attention.h"

namespace perceptops {
namespace attention {

namespace {

std::vector<NodeInput> all_of(const std::vector<Port>& ports) {
  std::vector<NodeInput> inputs(ports.size());
  std::ranges::transform(ports, inputs.begin(), [](const Port& port) { return NodeInput{port.name}; });
  return inputs;
}

SymbolicShape merged_if(bool merge_heads, const SymbolicShape& shape) {
  return merge_heads ? SymbolicShape{shape[0], shape[1], shape[2] * shape[3]} : shape;
}

}  // namespace

struct Description {
  using Op = DeformableAttention;
  static constexpr std::string_view kName = "deformable_attention";
  static constexpr std::tuple kFields{Field{"merge_heads", &Op::merge_heads}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() { return {input_ports(), {{.name = "output", .like = 0}}}; }

  static std::vector<Node> nodes() {
    const std::vector<NodeInput> inputs = all_of(input_ports());
    return {
        {.name = "MultiscaleDeformableAttnPlugin_TRT", .versions = {"1", "2"}, .inputs = inputs},
        {.name = "MMCVMultiScaleDeformableAttention", .inputs = inputs, .presets = {{"merge_heads", {1}}}}};
  }

  static void check(const Op& /*op*/) {}

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    return {merged_if(op.merge_heads, check_input_shapes(in))};
  }

  static Problem problem(const Op& /*op*/, std::span<const Input> in, std::span<const Output> out) {
    return {sampling_of(in), out[0].data};
  }
};

struct FusedDescription {
  using Op = FusedDeformableAttention;
  static constexpr std::string_view kName = "fused_deformable_attention";
  static constexpr std::tuple kFields{
      Field{"points_per_level", &Op::points_per_level}, Field{"offset_scale", &Op::offset_scale},
      Field{"discrete", &Op::discrete}, Field{"merge_heads", &Op::merge_heads}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() { return {fused_input_ports(), {{.name = "output", .like = 0}}}; }

  static std::vector<Node> nodes() {
    Node node{.name = "PerceptopsFusedDeformableAttention", .inputs = all_of(fused_input_ports())};
    for (const std::string_view name : {"points_per_level", "offset_scale", "discrete", "merge_heads"})
      node.attributes.push_back({name, name, Presence::kOptional});
    return {node};
  }

  static void check(const Op& op) { check_attributes(op); }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    return {merged_if(op.merge_heads, check_input_shapes(op, in))};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {sampling_of(op, in), out[0].data};
  }
};

}  // namespace attention

PERCEPTOPS_OPERATORS(attention::Description, attention::FusedDescription);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(attention::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(attention::FusedDescription);

}  // namespace perceptops
