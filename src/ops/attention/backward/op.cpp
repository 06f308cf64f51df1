#include "core/description.h"
#include "ops/attention/backward/problem.h"
#include "ops/attention/inputs.h"

namespace perceptops {
namespace attention_backward {

/// Deformable attention's gradient. Only PyTorch's autograd calls it, so it has no public struct and no node.
struct Description {
  struct Op {
    bool deterministic = false;
  };
  static constexpr std::string_view kName = "deformable_attention_backward";
  static constexpr std::tuple kFields{Field{"deterministic", &Op::deterministic}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    std::vector<Port> inputs = attention::input_ports();
    inputs.push_back({.name = "grad_output", .like = 0});
    return {inputs,
            {{.name = "grad_value", .like = 0},
             {.name = "grad_sampling_locations", .like = 3},
             {.name = "grad_attention_weights", .like = 4}}};
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& /*op*/) {}

  static std::vector<SymbolicShape> shapes(const Op& /*op*/, std::span<const Argument> in) {
    in[5].expect_shape(attention::check_input_shapes(in), "[N,Q,M,D]");
    return {in[0].shape, in[3].shape, in[4].shape};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {attention::sampling_of(in), op.deterministic, in[5].data, out[0].data, out[1].data, out[2].data};
  }
};

/// The same for the fused operator.
struct FusedDescription {
  struct Op {
    std::vector<std::int32_t> points_per_level;
    float offset_scale = FusedDeformableAttention{}.offset_scale;
    bool discrete = false;
    bool deterministic = false;

    [[nodiscard]] FusedDeformableAttention forward() const {
      return {points_per_level, offset_scale, discrete};
    }
  };
  static constexpr std::string_view kName = "fused_deformable_attention_backward";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{
      Field{"points_per_level", &Op::points_per_level}, Field{"offset_scale", &Op::offset_scale},
      Field{"discrete", &Op::discrete}, Field{"deterministic", &Op::deterministic}};
  static constexpr auto* kCpu = &kFusedCpuBackend;
  static constexpr auto* kCuda = &kFusedCudaBackend;

  static Signature signature() {
    std::vector<Port> inputs = attention::fused_input_ports();
    inputs.push_back({.name = "grad_output", .like = 0});
    return {inputs,
            {{.name = "grad_value", .like = 0},
             {.name = "grad_reference_points", .like = 3},
             {.name = "grad_offsets", .like = 4},
             {.name = "grad_logits", .like = 5}}};
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& op) { attention::check_attributes(op.forward()); }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    in[6].expect_shape(attention::check_input_shapes(op.forward(), in), "[N,Q,M,D]");
    return {in[0].shape, in[3].shape, in[4].shape, in[5].shape};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {attention::sampling_of(op.forward(), in),
            op.deterministic,
            in[6].data,
            out[0].data,
            out[2].data,
            out[3].data,
            out[1].data};
  }
};

}  // namespace attention_backward

PERCEPTOPS_OPERATORS(attention_backward::Description, attention_backward::FusedDescription);

}  // namespace perceptops
