#include "core/description.h"
#include "ops/boxes/geometry/box.h"
#include "ops/points/in_boxes/problem.h"

namespace perceptops {
namespace points_in_boxes {

constexpr std::array<std::string_view, 2> kOriginNames{"center", "bottom"};
constexpr std::array<std::string_view, 3> kResultNames{"first", "by_box", "by_point"};

struct Description {
  using Op = PointsInBoxes;
  static constexpr std::string_view kName = "points_in_boxes";
  static constexpr std::tuple kFields{Field{"margin", &Op::margin}, Field{"strict", &Op::strict},
                                      Field{"origin", &Op::origin, 0, kOriginNames},
                                      Field{"result", &Op::result, 0, kResultNames}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "points", .types = all_float_types(), .strided = true},
             {.name = "boxes", .types = all_float_types(), .strided = true}},
            {{.name = "output", .types = {DType::kInt32}}}};
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& op) {
    expect_finite("margin", {&op.margin, 1});
    expect_between("origin", static_cast<int>(op.origin), 0, std::ssize(kOriginNames) - 1);
    expect_between("result", static_cast<int>(op.result), 0, std::ssize(kResultNames) - 1);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& points = in[0];
    const Argument& boxes = in[1];
    points.expect_rank(3, "[B,M,C]");
    if (points[2].below(3)) points.reject_shape("rows that start (x, y, z)");
    boxes.expect_rank(3, "[B,T,W]");
    if (boxes[2].below(rotated::kSolidWidth)) {
      boxes.reject_shape("rows that start (x, y, z, length, width, height, yaw)");
    }
    boxes.expect_shape({points[0], boxes[1], boxes[2]}, "[B,T,W]");
    points.expect_at_most(points[0] * points[1], kMaxIndexed, "B*M");
    boxes.expect_at_most(boxes[1], kMaxIndexed, "T");
    if (op.result == Result::kByBox) return {{points[0], boxes[1], points[1]}};
    if (op.result == Result::kByPoint) return {{points[0], points[1], boxes[1]}};
    return {{points[0], points[1]}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const auto view = [](const Input& tensor) {
      const Shape strides = strides_of(tensor);
      return Rows{tensor.data, tensor.dtype, tensor.shape[1], strides[0], strides[1], strides[2]};
    };
    return {op, in[0].shape[0], view(in[0]), view(in[1]), static_cast<std::int32_t*>(out[0].data)};
  }
};

}  // namespace points_in_boxes

PERCEPTOPS_OPERATORS(points_in_boxes::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(points_in_boxes::Description);

}  // namespace perceptops
