#include "core/description.h"
#include "ops/points/voxelize/op_parts.h"
#include "perceptops/voxelize.h"

namespace perceptops {
namespace voxelize {

struct Description {
  using Op = Voxelize;
  static constexpr std::string_view kName = "voxelize";
  static constexpr std::tuple kFields{
      Field{"point_cloud_range", &Op::point_cloud_range}, Field{"voxel_size", &Op::voxel_size},
      Field{"max_voxels", &Op::max_voxels}, Field{"max_points_per_voxel", &Op::max_points_per_voxel},
      Field{"num_features", &Op::num_features}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static constexpr std::int64_t kMaxVoxels = 1 << 26;
  static constexpr std::int64_t kDerivedFeatures = 6;

  static Signature signature() {
    return {{{.name = "points", .types = {DType::kFloat32}},
             {.name = "num_points", .types = {DType::kInt32}, .presence = Presence::kOptional}},
            {{.name = "features", .types = {DType::kFloat32}, .mostly_zero = true},
             {.name = "coords", .types = {DType::kInt32}},
             {.name = "count", .types = {DType::kInt32}},
             {.name = "points_per_voxel", .types = {DType::kInt32}, .presence = Presence::kOptional}}};
  }

  static std::vector<Node> nodes() {
    return {{.name = "VoxelGeneratorPlugin",
             .inputs = {{"points"}, {"num_points"}},
             .output_count = 3,
             .attributes = {{"max_num_points_per_voxel", "max_points_per_voxel"},
                            {"max_voxels", "max_voxels"},
                            {"point_cloud_range", "point_cloud_range"},
                            {"voxel_feature_num", "num_features"},
                            {"voxel_size", "voxel_size"}}}};
  }

  static Grid grid_of(const Op& op) { return {op.point_cloud_range, op.voxel_size, GridOf::kPlugin}; }

  static void check(const Op& op) {
    grid_of(op).check();
    expect_between("max_voxels", op.max_voxels, 1, kMaxVoxels);
    expect_between("max_points_per_voxel", op.max_points_per_voxel, 1, kMaxPointsPerVoxel);
    expect_between("num_features", op.num_features, 1, kMaxChannels + kDerivedFeatures);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& points = in[0];
    points.expect_rank(3, "[N,M,C]");
    const Dim batch = points[0];
    const Dim channels = points[2];
    if (channels.below(3)) points.reject_shape("shape [N,M,C] with C at least 3");
    points.expect_at_most(batch, kMaxIndexed, "N");
    points.expect_at_most(points[1], kMaxPoints, "M");
    points.expect_at_most(channels, kMaxChannels, "C");
    if (channels.known())
      expect_between("num_features", op.num_features, 1, channels.number() + kDerivedFeatures);
    if (in[1].present) in[1].expect_shape({batch}, "[N]");
    return {{batch, op.max_voxels, op.max_points_per_voxel, op.num_features},
            {batch, op.max_voxels, 4},
            {batch},
            {batch, op.max_voxels}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const Grid grid = grid_of(op);
    return {.batch = in[0].shape[0],
            .capacity = static_cast<std::int32_t>(in[0].shape[1]),
            .channels = static_cast<std::int32_t>(in[0].shape[2]),
            .x = grid.along(0),
            .y = grid.along(1),
            .z = grid.along(2),
            .max_voxels = op.max_voxels,
            .max_points = op.max_points_per_voxel,
            .feature_count = op.num_features,
            .points = static_cast<const float*>(in[0].data),
            .num_points = static_cast<const std::int32_t*>(in[1].data),
            .features = static_cast<float*>(out[0].data),
            .coords = static_cast<std::int32_t*>(out[1].data),
            .count = static_cast<std::int32_t*>(out[2].data),
            .points_per_voxel = static_cast<std::int32_t*>(out[3].data)};
  }
};

}  // namespace voxelize

PERCEPTOPS_OPERATORS(voxelize::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(voxelize::Description);

}  // namespace perceptops
