#include "core/description.h"
#include "ops/points/coords/problem.h"
#include "ops/points/voxelize/op_parts.h"
#include "perceptops/voxel_coords.h"

namespace perceptops {
namespace voxel_coords {

struct Description {
  using Op = VoxelCoords;
  static constexpr std::string_view kName = "voxel_coords";
  static constexpr std::tuple kFields{Field{"point_cloud_range", &Op::point_cloud_range},
                                      Field{"voxel_size", &Op::voxel_size}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "points", .types = {DType::kFloat32}}}, {{.name = "coords", .types = {DType::kInt32}}}};
  }

  static std::vector<Node> nodes() { return {}; }

  static voxelize::Grid grid_of(const Op& op) {
    return {op.point_cloud_range, op.voxel_size, voxelize::GridOf::kSpconv};
  }

  static void check(const Op& op) { grid_of(op).check(); }

  static std::vector<SymbolicShape> shapes(const Op& /*op*/, std::span<const Argument> in) {
    const Argument& points = in[0];
    points.expect_rank(2, "[M,C]");
    if (points[1].below(3)) points.reject_shape("rows that start (x, y, z)");
    points.expect_at_most(points[0], kMaxIndexed, "M");
    return {{points[0], 3}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const voxelize::Grid grid = grid_of(op);
    return {.count = in[0].shape[0],
            .channels = in[0].shape[1],
            .x = grid.along(0),
            .y = grid.along(1),
            .z = grid.along(2),
            .points = static_cast<const float*>(in[0].data),
            .coords = static_cast<std::int32_t*>(out[0].data)};
  }
};

}  // namespace voxel_coords

PERCEPTOPS_OPERATORS(voxel_coords::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(voxel_coords::Description);

}  // namespace perceptops
