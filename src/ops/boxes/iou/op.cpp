#include "core/description.h"
#include "ops/boxes/iou/op_parts.h"
#include "ops/boxes/iou/problem.h"

namespace perceptops {
namespace rotated {
namespace {

Boxes boxes_of(const Input& tensor) {
  const Shape strides = strides_of(tensor);
  return {tensor.data, tensor.dtype, tensor.shape[0], tensor.shape[1], strides[0], strides[1]};
}

}  // namespace

struct Description {
  using Op = RotatedIou;
  static constexpr std::string_view kName = "rotated_iou";
  static constexpr std::tuple kFields{Field{"aligned", &Op::aligned},
                                      Field{"overlap", &Op::overlap, 0, kOverlapNames},
                                      Field{"corners", &Op::corners, 1}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "a", .types = all_float_types(), .strided = true},
             {.name = "b", .types = all_float_types(), .strided = true}},
            {{.name = "output", .types = {DType::kFloat32}}}};
  }

  static std::vector<Node> nodes() {
    return {{.name = "PerceptopsRotatedIoU",
             .inputs = {{"a"}, {"b"}},
             .attributes = {{"aligned", "aligned", Presence::kOptional},
                            {"overlap", "overlap", Presence::kOptional},
                            {"corners", "corners", Presence::kOptional}}}};
  }

  static void check(const Op& op) {
    check_overlap(op.overlap, kOverlapNames);
    if (op.corners && op.overlap == Overlap::kIou3d)
      reject("overlap", "a flat measure, as corners is set", "iou3d");
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    in[0].expect_rank(2, "[N,W]");
    in[1].expect_rank(2, "[M,W]");
    for (const Argument& boxes : in.first(2)) {
      if (!op.corners) {
        expect_rows(boxes, op.overlap);
      } else if (!boxes[1].may_equal(kCornersWidth)) {
        boxes.reject_shape("rows of (x1, y1, x2, y2), as corners is set");
      }
    }
    if (!op.aligned) return {{in[0][0], in[1][0]}};
    if (!in[1][0].may_equal(in[0][0])) in[1].reject_shape(text("a's ", in[0][0], " rows, as aligned is set"));
    return {{in[0][0]}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {boxes_of(in[0]), boxes_of(in[1]), op.aligned, op.overlap, static_cast<float*>(out[0].data)};
  }
};

struct GradientDescription {
  using Op = RotatedIouBackward;
  static constexpr std::string_view kName = "rotated_iou_backward";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{Field{"overlap", &Op::overlap, 0, kOverlapNames}};
  static constexpr auto* kCpu = &kCpuGradient;
  static constexpr auto* kCuda = &kCudaGradient;

  static Signature signature() {
    std::vector<Port> inputs = Description::signature().inputs;
    inputs.push_back({.name = "grad_output", .types = {DType::kFloat32}, .strided = true});
    return {inputs, {{.name = "grad_a", .like = 0}, {.name = "grad_b", .like = 1}}};
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& op) {
    check_overlap(op.overlap, kOverlapNames);
    if (op.overlap == Overlap::kProbIou) reject("overlap", "a measure that has a gradient", "probiou");
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    in[2].expect_shape(Description::shapes({.aligned = true, .overlap = op.overlap}, in).front(), "[N]");
    return {in[0].shape, in[1].shape};
  }

  static GradientProblem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {.a = boxes_of(in[0]),
            .b = boxes_of(in[1]),
            .overlap = op.overlap,
            .grad_output = static_cast<const float*>(in[2].data),
            .grad_step = strides_of(in[2])[0],
            .grad_a = out[0].data,
            .grad_b = out[1].data};
  }
};

}  // namespace rotated

PERCEPTOPS_OPERATORS(rotated::Description, rotated::GradientDescription);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(rotated::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(rotated::GradientDescription);

}  // namespace perceptops
