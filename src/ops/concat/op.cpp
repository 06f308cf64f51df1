#include "core/description.h"
#include "ops/concat/problem.h"
#include "perceptops/flatten_concat.h"

namespace perceptops {
namespace concat {

struct Description {
  using Op = FlattenConcat;
  static constexpr std::string_view kName = "flatten_concat";
  static constexpr std::tuple kFields{Field{"axis", &Op::axis}, Field{"ignore_batch", &Op::ignore_batch}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "inputs",
              .types = {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kInt32},
              .presence = Presence::kRepeated}},
            {{.name = "output", .like = 0}}};
  }

  static std::vector<Node> nodes() {
    return {{.name = "FlattenConcat_TRT",
             .inputs = {{"inputs", Presence::kRepeated}},
             .attributes = {{"axis", "axis"}, {"ignoreBatch", "ignore_batch"}}}};
  }

  static void check(const Op& op) { expect_between("axis", op.axis, 1, 3); }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    Dim total = 0;
    for (std::size_t i = 0; i < in.size(); ++i) {
      const Argument& input = in[i];
      if (input.rank() == 0 || !input[0].may_equal(in[0][0])) {
        reject(text(input.name, "[", i, "]"), i == 0 ? "shape [N,...]" : text("shape [", in[0][0], ",...]"),
               list_text(input.shape));
      }
      Dim row = 1;
      for (int axis = 1; axis < input.rank(); ++axis) row = row * input[axis];
      total = total + row;
    }
    SymbolicShape shape{in[0][0], 1, 1, 1};
    shape[op.axis] = total;
    return {shape};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {.batch = in[0].shape[0], .ignore_batch = op.ignore_batch, .inputs = in, .output = out[0]};
  }
};

}  // namespace concat

PERCEPTOPS_OPERATORS(concat::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(concat::Description);

}  // namespace perceptops
