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

template <class Op>
std::vector<SymbolicShape> packed_shapes(const Op& op, const Dim& voxels, const Dim& channels) {
  return {
      op.mean ? SymbolicShape{voxels, channels} : SymbolicShape{voxels, op.max_points_per_voxel, channels},
      {voxels, 4},
      {voxels}};
}

}  // namespace

struct Assign {
  using Op = AssignVoxels;
  static constexpr std::string_view kName = "assign_voxels";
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
    return {.clouds = {in},
            .axes = axes_of(grid_of(op)),
            .point_count = Clouds{in}.point_count(),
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
    return packed_shapes(op, op.voxel_count, in[kFirstCloud][1]);
  }

  static PackProblem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    PackProblem p = without_assignment(op, {in.subspan(kFirstCloud)}, out);
    p.voxel_of_point = static_cast<const std::int32_t*>(in[0].data);
    p.place_of_point = static_cast<const std::int32_t*>(in[1].data);
    p.sizes = static_cast<const std::int32_t*>(in[2].data);
    return p;
  }

  static PackProblem without_assignment(const Op& op, const Clouds& clouds, std::span<const Output> out) {
    return {.clouds = clouds,
            .axes = axes_of(grid_of(op)),
            .point_count = clouds.point_count(),
            .channels = clouds.channels(),
            .voxel_count = op.voxel_count,
            .max_points = limit_of(op.max_points_per_voxel),
            .mean = op.mean,
            .voxels = static_cast<float*>(out[0].data),
            .coords = static_cast<std::int32_t*>(out[1].data),
            .points_per_voxel = static_cast<std::int32_t*>(out[2].data)};
  }
};

struct Description {
  using Op = VoxelizePacked;
  static constexpr std::string_view kName = "voxelize_packed";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{
      Field{"point_cloud_range", &Op::point_cloud_range}, Field{"voxel_size", &Op::voxel_size},
      Field{"max_voxels", &Op::max_voxels}, Field{"max_points_per_voxel", &Op::max_points_per_voxel},
      Field{"mean", &Op::mean}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    Signature both{{clouds_port()}, Pack::signature().outputs};
    both.outputs.push_back(integers("voxel_of_point"));
    return both;
  }

  static std::vector<Node> nodes() { return {}; }

  static AssignVoxels first_step(const Op& op) {
    return {op.point_cloud_range, op.voxel_size, op.max_voxels, op.max_points_per_voxel};
  }

  static PackVoxels second_step(const Op& op, std::int64_t voxel_count) {
    return {op.point_cloud_range, op.voxel_size, op.max_points_per_voxel,
            static_cast<std::int32_t>(voxel_count), op.mean};
  }

  static void check(const Op& op) {
    Assign::check(first_step(op));
    Pack::check(second_step(op, 0));
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Dim points = expect_clouds(in);
    std::vector<SymbolicShape> all = packed_shapes(op, Dim::counted(), in[0][1]);
    all.push_back({points});
    return all;
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    Problem p{Assign::problem(first_step(op), in, std::array<Output, 4>{}),
              Pack::without_assignment(second_step(op, out[1].shape[0]), {in}, out)};
    p.pack.voxel_of_point_copy = static_cast<std::int32_t*>(out[3].data);
    return p;
  }
};

}  // namespace packed_voxels

// The two halves are only for C++, so no host sees them.
PERCEPTOPS_OPERATORS(packed_voxels::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(packed_voxels::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(packed_voxels::Assign);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(packed_voxels::Pack);

}  // namespace perceptops
