#include <cstring>

#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/points/packed/both_steps.h"
#include "ops/points/packed/cpu_kernels.h"

// The outputs are cleared, and a thread then drops one cloud's points into their places, or adds them up.
namespace perceptops::packed_voxels {
namespace {

struct Scratch {
  Scratch(const PackProblem& p, Workspace& workspace)
      : sums(workspace.take<double>(p.mean ? p.voxel_values() : 0)) {}

  double* sums;
};

/// `kChannels` is 0 for any number.
template <int kChannels>
void drop_points(const PackProblem& problem, double* sums, std::int32_t cloud, std::int32_t base) {
  const PackProblem p = problem;  // which the stores below cannot change
  const std::int64_t channels = kChannels != 0 ? kChannels : p.channels;
  const float* point = p.clouds.points(cloud);
  for (std::int32_t i = base, end = base + p.clouds.length(cloud); i < end; ++i, point += channels) {
    const std::int32_t voxel = p.voxel_of_point[i];
    const std::int32_t place = p.place_of_point[i];
    if (!p.holds(voxel, place)) continue;
    if (place == 0) p.write_coords(voxel, cloud, point);
    if (p.mean) {
      for (std::int64_t c = 0; c < channels; ++c) sums[voxel * channels + c] += point[c];
    } else {
      std::memcpy(p.voxels + (std::int64_t{voxel} * p.max_points + place) * channels, point,
                  channels * sizeof(float));
    }
  }
}

void run(const PackProblem& p, const Call& call) {
  Workspace workspace(call.context);
  double* sums = Scratch(p, workspace).sums;
  const std::int64_t row = p.values_per_voxel();
  const cpu::Team team(call.context, p.voxel_values() / 4 + std::int64_t{p.point_count} * 2);
  team.parallel_ranges(p.voxel_count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
    std::fill(p.coords + begin * 4, p.coords + end * 4, 0);
    std::copy(p.sizes + begin, p.sizes + end, p.points_per_voxel + begin);
    if (p.mean) {
      std::fill(sums + begin * row, sums + end * row, 0.0);
    } else {
      std::fill(p.voxels + begin * row, p.voxels + end * row, 0.0F);
    }
  });

  // KITTI has 4 channels, and nuScenes and Waymo 5.
  const auto drop = p.channels == 4 ? drop_points<4> : p.channels == 5 ? drop_points<5> : drop_points<0>;
  const std::vector<std::int32_t> firsts = first_points(p.clouds);
  team.parallel_for(p.clouds.count(), [&](std::int64_t cloud, int /*member*/) {
    drop(p, sums, static_cast<std::int32_t>(cloud), firsts[cloud]);
    if (p.voxel_of_point_copy == nullptr) return;
    std::copy_n(p.voxel_of_point + firsts[cloud], p.clouds.length(cloud),
                p.voxel_of_point_copy + firsts[cloud]);
  });
  if (!p.mean) return;
  team.parallel_ranges(p.voxel_count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
    for (std::int64_t voxel = begin; voxel < end; ++voxel) {
      const std::int32_t points = p.sizes[voxel];
      for (std::int64_t at = voxel * row; at < (voxel + 1) * row; ++at)
        p.voxels[at] = mean_of(sums[at], points);
    }
  });
}

void read_counts(const Call& /*call*/, void* target, const void* source, std::size_t bytes) {
  std::memcpy(target, source, bytes);
}

}  // namespace

const Backend<PackProblem> kPackOnCpu{.kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};
constinit const Backend<Problem> kCpuBackend = BothSteps<kAssignOnCpu, kPackOnCpu, read_counts>::backend();

}  // namespace perceptops::packed_voxels
