#include "core/description.h"
#include "ops/topk/problem.h"
#include "perceptops/topk.h"

namespace perceptops {
namespace topk {

struct Description {
  using Op = TopK;
  static constexpr std::string_view kName = "topk";
  static constexpr std::tuple kFields{Field{"k", &Op::k}, Field{"axis", &Op::axis},
                                      Field{"largest", &Op::largest}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "x", .types = {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kInt32}}},
            {{.name = "values", .like = 0}, {.name = "indices", .types = {DType::kInt32}}}};
  }

  static std::vector<Node> nodes() {
    return {{.name = "TopkLastDim",
             .inputs = {{"x"}},
             .output_count = 2,
             .attributes = {{"k", "k"}, {"is_largest", "largest"}, {"axis", "axis", Presence::kOptional}},
             .type_attribute = "type_id"}};
  }

  static void check(const Op& op) { expect_between("k", op.k, 1, kMaxIndexed); }

  static int axis_in(const Op& op, int rank) { return op.axis < 0 ? op.axis + rank : op.axis; }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& x = in[0];
    if (x.rank() == 0) x.reject_shape("at least one dimension");
    expect_between("axis", op.axis, -x.rank(), x.rank() - 1);
    const int axis = axis_in(op, x.rank());
    x.expect_at_most(x[axis], kMaxIndexed, "an axis of length");
    if (x[axis].below(op.k)) reject("k", text("at most the axis's length, ", x[axis]), op.k);
    SymbolicShape shape = x.shape;
    shape[axis] = op.k;
    return {shape, shape};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const Shape& shape = in[0].shape;
    const int axis = axis_in(op, shape.rank());
    return {.outer = element_count(Shape(shape.begin(), shape.begin() + axis)),
            .length = static_cast<std::int32_t>(shape[axis]),
            .inner = element_count(Shape(shape.begin() + axis + 1, shape.end())),
            .k = op.k,
            .largest = op.largest,
            .dtype = in[0].dtype,
            .input = in[0].data,
            .values = out[0].data,
            .indices = static_cast<std::int32_t*>(out[1].data)};
  }
};

}  // namespace topk

PERCEPTOPS_OPERATORS(topk::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(topk::Description);

}  // namespace perceptops
