#include <bit>
#include <numeric>

#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/points/packed/cpu_kernels.h"

// A thread takes a cloud. Vectors find the cells of a run of its points, and a hash table their voxels,
// numbered from 0. Once every cloud's count is known, the numbers move up.
namespace perceptops::packed_voxels {
namespace {

constexpr std::int32_t kVacant = -1;
constexpr std::int64_t kNanosecondsPerPoint = 5;

/// A power of two that leaves the table at most half full.
std::int64_t slots_for(std::int64_t voxels) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * voxels + 2)));
}

/// With a share for each thread.
struct Scratch {
  Scratch(const AssignProblem& p, Workspace& workspace)
      : shares(std::min(p.clouds.count(), cpu::kMaxWorkspaceShares)),
        most_voxels(std::min(p.clouds.longest(), p.max_voxels)),
        tables(workspace.take<std::int32_t>(shares * slots_for(most_voxels))),
        cells(workspace.take<std::uint64_t>(shares * most_voxels)) {}

  std::int64_t shares;
  std::int64_t most_voxels;
  std::int32_t* tables;
  std::uint64_t* cells;  ///< Of each voxel.
};

/// Writes a cloud's part of each output, which starts at `base`, and gives its number of voxels.
std::int32_t assign_cloud(const AssignProblem& p, const CpuKernels& kernels, std::int64_t cloud,
                          std::int32_t base, std::int32_t* table, std::uint64_t* cells) {
  const std::int32_t length = p.clouds.length(cloud);
  const std::int32_t channels = p.clouds.channels();
  const std::int32_t max_voxels = p.max_voxels;
  const std::int32_t max_points = p.max_points;
  const auto slots = static_cast<std::uint32_t>(slots_for(std::min(length, max_voxels)));
  const int shift = std::countl_zero(slots) + 1;
  std::fill_n(table, slots, kVacant);
  std::int32_t* sizes = p.points_per_voxel + base;

  std::int32_t count = 0;
  Located located;  // locate() fills what it counts
  for (std::int32_t first = 0; first < length; first += Located::kRun) {
    const std::int32_t run = std::min(length - first, Located::kRun);
    const std::int32_t inside = kernels.locate(
        p.axes, p.clouds.points(cloud) + std::int64_t{first} * channels, channels, run, located);
    std::int32_t* voxel_of_point = p.voxel_of_point + base + first;
    std::int32_t* place_of_point = p.place_of_point + base + first;
    std::fill_n(voxel_of_point, run, -1);
    std::fill_n(place_of_point, run, -1);
    for (std::int32_t i = 0; i < inside; ++i) __builtin_prefetch(table + (located.hash[i] >> shift));
    for (std::int32_t i = 0; i < inside; ++i) {
      const std::uint64_t cell = std::uint64_t{located.cell_high[i]} << 32 | located.cell_low[i];
      std::uint32_t slot = located.hash[i] >> shift;
      while (table[slot] != kVacant && cells[table[slot]] != cell) slot = (slot + 1) & (slots - 1);
      std::int32_t voxel = table[slot];
      if (voxel == kVacant) {
        if (count == max_voxels) continue;
        voxel = table[slot] = count++;
        cells[voxel] = cell;
        sizes[voxel] = 0;
      }
      if (sizes[voxel] == max_points) continue;
      voxel_of_point[located.point[i]] = voxel;
      place_of_point[located.point[i]] = sizes[voxel]++;
    }
  }
  return count;
}

void run(const AssignProblem& p, const Call& call) {
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  const cpu::Team team(call.context, p.point_count * kNanosecondsPerPoint, scratch.shares);
  const std::vector<std::int32_t> firsts = first_points(p.clouds);

  team.parallel_for(p.clouds.count(), [&](std::int64_t cloud, int member) {
    p.count[cloud] = assign_cloud(p, kernels, cloud, firsts[cloud],
                                  scratch.tables + member * slots_for(scratch.most_voxels),
                                  scratch.cells + member * scratch.most_voxels);
  });

  std::vector<std::int32_t> first_voxels(firsts.size());
  std::partial_sum(p.count, p.count + p.clouds.count(), first_voxels.begin() + 1);
  for (std::int64_t cloud = 1; cloud < p.clouds.count(); ++cloud) {
    if (first_voxels[cloud] == firsts[cloud]) continue;
    const std::int32_t* sizes = p.points_per_voxel + firsts[cloud];
    std::copy(sizes, sizes + p.count[cloud], p.points_per_voxel + first_voxels[cloud]);
  }
  team.parallel_for(p.clouds.count(), [&](std::int64_t cloud, int /*member*/) {
    const std::int32_t earlier = first_voxels[cloud];
    if (cloud == 0)
      std::fill(p.points_per_voxel + first_voxels.back(), p.points_per_voxel + p.point_count, 0);
    if (earlier == 0) return;
    for (std::int32_t& voxel : std::span(p.voxel_of_point + firsts[cloud], p.clouds.length(cloud))) {
      voxel += voxel < 0 ? 0 : earlier;
    }
  });
}

}  // namespace

const Backend<AssignProblem> kAssignOnCpu{
    .kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};

}  // namespace perceptops::packed_voxels
