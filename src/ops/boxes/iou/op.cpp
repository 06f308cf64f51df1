#include "core/description.h"
#include "ops/boxes/iou/op_parts.h"
#include "ops/boxes/iou/problem.h"

namespace perceptops {
namespace rotated {

struct Description {
  using Op = RotatedIou;
  static constexpr std::string_view kName = "rotated_iou";
  static constexpr std::tuple kFields{Field{"aligned", &Op::aligned},
                                      Field{"overlap", &Op::overlap, 0, kOverlapNames}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "a", .types = float_types(), .strided = true},
             {.name = "b", .types = float_types(), .strided = true}},
            {{.name = "output", .types = {DType::kFloat32}}}};
  }

  static std::vector<Node> nodes() {
    return {{.name = "PerceptopsRotatedIoU",
             .inputs = {{"a"}, {"b"}},
             .attributes = {{"aligned", "aligned", Presence::kOptional},
                            {"overlap", "overlap", Presence::kOptional}}}};
  }

  static void check(const Op& op) { check_overlap(op.overlap); }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    in[0].expect_rank(2, "[N,W]");
    in[1].expect_rank(2, "[M,W]");
    for (const Argument& boxes : in) expect_rows(boxes, op.overlap);
    if (!op.aligned) return {{in[0][0], in[1][0]}};
    if (!in[1][0].may_equal(in[0][0])) in[1].reject_shape(text("a's ", in[0][0], " rows, as aligned is set"));
    return {{in[0][0]}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const auto boxes_of = [](const Input& tensor) {
      const Shape strides = strides_of(tensor);
      return Boxes{tensor.data, tensor.dtype, tensor.shape[0], tensor.shape[1], strides[0], strides[1]};
    };
    return {boxes_of(in[0]), boxes_of(in[1]), op.aligned, op.overlap, static_cast<float*>(out[0].data)};
  }
};

}  // namespace rotated

PERCEPTOPS_OPERATORS(rotated::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(rotated::Description);

}  // namespace perceptops
