#include "core/description.h"
#include "ops/points/packed/problem.h"
#include "ops/points/voxelize/op_parts.h"
#include "perceptops/packed_voxels.h"

namespace perceptops {
namespace packed_voxels {
namespace {

using voxelize::kMaxPoints;

template <class Op>
voxelize::Grid grid_of(const Op& op) {
  return {op.point_cloud_range, op.voxel_size, voxelize::GridOf::kSpconv};
}

Axes axes_of(const voxelize::Grid& grid) { return {grid.along(0), grid.along(1), grid.along(2)}; }

std::int32_t limit_of(std::int32_t attribute) { return attribute == 0 ? kMaxPoints : attribute; }

Port integers(std::string_view name) { return {.name = name, .types = {DType::kInt32}}; }

Port clouds_port() { return {.name = "clouds", .types = {DType::kFloat32}, .presence = Presence::kRepeated}; }

/// Rejects bad shapes, and gives the number of points.
Dim expect_clouds(std::span<const Argument> clouds) {
  Dim total = 0;
  for (std::size_t i = 0; i < clouds.size(); ++i) {
    const Argument& cloud = clouds[i];
    const auto refuse = [&](const std::string& expected) {
      reject(text(cloud.name, "[", i, "]"), expected, list_text(cloud.shape));
    };
    if (cloud.rank() != 2 || cloud[1].below(3) || cloud[1].exceeds(voxelize::kMaxChannels)) {
      refuse(text("shape [M,C] with C from 3 to ", voxelize::kMaxChannels));
    }
    if (!cloud[1].may_equal(clouds[0][1])) refuse(text("shape [M,", clouds[0][1], "] like the first"));
    total = total + cloud[0];
  }
  if (total.exceeds(kMaxPoints))
    reject(clouds[0].name, text("at most ", kMaxPoints, " points in all"), total);
  return total;
}

}  // namespace

struct Assign {
  using Op = AssignVoxels;
  static constexpr std::string_view kName = "assign_voxels";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{
      Field{"point_cloud_range", &Op::point_cloud_range}, Field{"voxel_size", &Op::voxel_size},
      Field{"max_voxels", &Op::max_voxels}, Field{"max_points_per_voxel", &Op::max_points_per_voxel}};
  static constexpr auto* kCpu = &kAssignOnCpu;
  static constexpr auto* kCuda = &kAssignOnCuda;

  static Signature signature() {
    return {{clouds_port()},
            {integers("count"), integers("voxel_of_point"), integers("place_of_point"),
             integers("points_per_voxel")}};
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& op) {
    grid_of(op).check();
    expect_between("max_voxels", op.max_voxels, 0, kMaxIndexed);
    expect_between("max_points_per_voxel", op.max_points_per_voxel, 0, kMaxPoints);
  }

  static std::vector<SymbolicShape> shapes(const Op& /*op*/, std::span<const Argument> in) {
    const Dim points = expect_clouds(in);
    return {{std::ssize(in)}, {points}, {points}, {points}};
  }

  static AssignProblem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    std::int64_t points = 0;
    for (const Input& cloud : in) points += cloud.shape[0];
    return {.clouds = {in},
            .axes = axes_of(grid_of(op)),
            .point_count = static_cast<std::int32_t>(points),
            .max_voxels = limit_of(op.max_voxels),
            .max_points = limit_of(op.max_points_per_voxel),
            .count = static_cast<std::int32_t*>(out[0].data),
            .voxel_of_point = static_cast<std::int32_t*>(out[1].data),
            .place_of_point = static_cast<std::int32_t*>(out[2].data),
            .points_per_voxel = static_cast<std::int32_t*>(out[3].data)};
  }
};

struct Pack {
  using Op = PackVoxels;
  static constexpr std::string_view kName = "pack_voxels";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{Field{"point_cloud_range", &Op::point_cloud_range},
                                      Field{"voxel_size", &Op::voxel_size},
                                      Field{"max_points_per_voxel", &Op::max_points_per_voxel},
                                      Field{"voxel_count", &Op::voxel_count}, Field{"mean", &Op::mean}};
  static constexpr auto* kCpu = &kPackOnCpu;
  static constexpr auto* kCuda = &kPackOnCuda;

  static constexpr std::size_t kFirstCloud = 3;

  static Signature signature() {
    return {
        {integers("voxel_of_point"), integers("place_of_point"), integers("points_per_voxel"), clouds_port()},
        {{.name = "voxels", .types = {DType::kFloat32}}, integers("coords"), integers("points_per_voxel")}};
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& op) {
    grid_of(op).check();
    expect_between("max_points_per_voxel", op.max_points_per_voxel, op.mean ? 0 : 1,
                   op.mean ? kMaxPoints : voxelize::kMaxPointsPerVoxel);
    expect_between("voxel_count", op.voxel_count, 0, kMaxPoints);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Dim points = expect_clouds(in.subspan(kFirstCloud));
    for (const Argument& assignment : in.first(kFirstCloud)) assignment.expect_shape({points}, "[S]");
    if (points.known()) expect_between("voxel_count", op.voxel_count, 0, points.number());
    const Dim channels = in[kFirstCloud][1];
    return {op.mean ? SymbolicShape{op.voxel_count, channels}
                    : SymbolicShape{op.voxel_count, op.max_points_per_voxel, channels},
            {op.voxel_count, 4},
            {op.voxel_count}};
  }

  static PackProblem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const Clouds clouds{in.subspan(kFirstCloud)};
    return {.clouds = clouds,
            .axes = axes_of(grid_of(op)),
            .point_count = static_cast<std::int32_t>(in[0].shape[0]),
            .channels = clouds.channels(),
            .voxel_count = op.voxel_count,
            .max_points = limit_of(op.max_points_per_voxel),
            .mean = op.mean,
            .voxel_of_point = static_cast<const std::int32_t*>(in[0].data),
            .place_of_point = static_cast<const std::int32_t*>(in[1].data),
            .sizes = static_cast<const std::int32_t*>(in[2].data),
            .voxels = static_cast<float*>(out[0].data),
            .coords = static_cast<std::int32_t*>(out[1].data),
            .points_per_voxel = static_cast<std::int32_t*>(out[2].data)};
  }
};

std::vector<const Operator*> rows() { return rows_of<Assign, Pack>(); }

}  // namespace packed_voxels

PERCEPTOPS_DEFINE_PUBLIC_CALLS(packed_voxels::Assign);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(packed_voxels::Pack);

}  // namespace perceptops
