#include <array>
#include <bit>

#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/points/voxelize/rules.h"

// One thread walks a cloud in order, finds each point's voxel in a hash table and chains the point to it.
// Meanwhile the others clear the features, which is most of the work. Then all of them write the points.
namespace perceptops::voxelize {
namespace {

constexpr int kAxisBits = 20;
constexpr std::int32_t kVacant = -1;
constexpr std::int32_t kPointsAtOnce = 512;
constexpr std::int64_t kVoxelsAhead = 8;
constexpr std::int64_t kFloatsPerClearing = 1 << 19;

struct Voxel {
  std::uint64_t cell;  ///< z, y and x, in kAxisBits each.
  std::int32_t first;
  std::int32_t last;
  std::int32_t points;  ///< All that fall in it, kept or not.
};

/// A point inside the grid.
struct Located {
  std::uint64_t cell;
  std::int32_t point;
  std::uint32_t slot;  ///< Where the search in the hash table starts.
};

/// A power of two that leaves the table at most half full.
std::int64_t slots_for(std::int64_t voxels) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * voxels + 2)));
}

struct Scratch {
  Scratch(const Problem& p, Workspace& workspace)
      : most_voxels(std::min(p.capacity, p.max_voxels)),
        tables(workspace.take<std::int32_t>(p.batch * slots_for(most_voxels))),
        voxels(workspace.take<Voxel>(p.batch * most_voxels)),
        next(workspace.take<std::int32_t>(p.batch * p.capacity)) {}

  std::int64_t most_voxels;
  std::int32_t* tables;
  Voxel* voxels;
  std::int32_t* next;  ///< For each point of a voxel, the following one in its voxel.
};

/// Lists those of some points that are inside the grid, and starts to fetch their slots. Done apart from the
/// search, the divisions and the cache misses of many points overlap.
std::span<const Located> locate(const Problem& p, std::int64_t cloud, std::int32_t first, std::int32_t end,
                                std::span<const std::int32_t> table, std::span<Located> list) {
  const int shift = std::countl_zero(table.size()) + 1;
  const std::array axes{p.x, p.y, p.z};
  const std::int64_t channels = p.channels;
  const float* point = p.points + (cloud * p.capacity + first) * channels;
  std::size_t count = 0;
  for (std::int32_t i = first; i < end; ++i, point += channels) {
    const std::int64_t x = cell_along(axes[0], point[0]);
    if (x < 0) continue;
    const std::int64_t y = cell_along(axes[1], point[1]);
    const std::int64_t z = cell_along(axes[2], point[2]);
    if ((y | z) < 0) continue;
    const auto cell = static_cast<std::uint64_t>((z << kAxisBits | y) << kAxisBits | x);
    const auto slot = static_cast<std::uint32_t>(cell * 0x9E3779B97F4A7C15U >> shift);
    __builtin_prefetch(&table[slot]);
    list[count++] = {cell, i, slot};
  }
  return list.first(count);
}

/// Numbers the voxels of one cloud, and returns how many there are.
std::int32_t assign_points(const Problem& p, const Scratch& scratch, std::int64_t cloud) {
  const std::int32_t points = points_in(p, cloud);
  const std::span table(scratch.tables + cloud * slots_for(scratch.most_voxels),
                        static_cast<std::size_t>(slots_for(std::min(points, p.max_voxels))));
  Voxel* voxels = scratch.voxels + cloud * scratch.most_voxels;
  std::int32_t* next = scratch.next + cloud * p.capacity;
  std::ranges::fill(table, kVacant);

  std::int32_t count = 0;
  std::array<Located, kPointsAtOnce> list;  // locate() fills what it returns
  for (std::int32_t first = 0; first < points; first += kPointsAtOnce) {
    for (auto [cell, point, slot] :
         locate(p, cloud, first, std::min(points, first + kPointsAtOnce), table, list)) {
      while (table[slot] != kVacant && voxels[table[slot]].cell != cell)
        slot = (slot + 1) & (table.size() - 1);
      if (table[slot] != kVacant) {
        Voxel& voxel = voxels[table[slot]];
        next[voxel.last] = point;
        voxel.last = point;
        ++voxel.points;
      } else if (count < p.max_voxels) {
        table[slot] = count;
        voxels[count++] = {.cell = cell, .first = point, .last = point, .points = 1};
      }
    }
  }
  return count;
}

float* features_of(const Problem& p, std::int64_t cloud, std::int64_t number) {
  return p.features + (cloud * p.max_voxels + number) * p.max_points * p.feature_count;
}

void write_voxel(const Problem& p, const Scratch& scratch, std::int64_t cloud, std::int64_t number) {
  const Voxel& voxel = scratch.voxels[cloud * scratch.most_voxels + number];
  const std::int32_t kept = std::min(voxel.points, p.max_points);
  const auto for_each_point = [&](const auto& visit) {
    for (std::int32_t i = voxel.first, left = kept;; i = scratch.next[cloud * p.capacity + i]) {
      visit(p.points + (cloud * p.capacity + i) * p.channels);
      if (--left == 0) break;
    }
  };
  const std::int64_t row = cloud * p.max_voxels + number;
  if (p.points_per_voxel != nullptr) p.points_per_voxel[row] = kept;

  // In double, so that the mean of thousands of points far from the origin keeps its last places.
  std::array<double, 3> sums{};
  for_each_point([&](const float* point) {
    for (std::size_t axis = 0; axis < 3; ++axis) sums[axis] += point[axis];
  });
  std::array<float, 6> origins{};  // the mean, then the cell's centre
  const std::array axes{p.x, p.y, p.z};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto cell = static_cast<std::int32_t>(voxel.cell >> (axis * kAxisBits) & ((1U << kAxisBits) - 1));
    (p.coords + row * 4)[3 - axis] = cell;
    origins[axis] = static_cast<float>(sums[axis] / kept);
    origins[3 + axis] = centre_along(axes[axis], cell);
  }

  const std::int32_t copied = std::min(p.channels, p.feature_count);
  const auto derived = static_cast<std::size_t>(p.feature_count - copied);
  float* out = features_of(p, cloud, number);
  for_each_point([&](const float* point) {
    const std::array xyz{point[0], point[1], point[2]};
    if (derived == origins.size()) {  // the usual case, in copies of a fixed size
      for (std::size_t i = 0; i < 3; ++i) out[i] = xyz[i];
      for (std::int32_t i = 3; i < copied; ++i) out[i] = point[i];
      for (std::size_t i = 0; i < origins.size(); ++i) (out + copied)[i] = xyz[i % 3] - origins[i];
    } else {
      std::copy_n(point, copied, out);
      for (std::size_t i = 0; i < derived; ++i) (out + copied)[i] = xyz[i % 3] - origins[i];
    }
    out += p.feature_count;
  });
}

/// The features have left the cache since they were cleared, so those of a later voxel are fetched meanwhile.
void write_voxels(const Problem& p, const Scratch& scratch, std::int64_t cloud, std::int64_t first,
                  std::int64_t end) {
  constexpr std::int64_t kLineFloats = 16;
  const Voxel* voxels = scratch.voxels + cloud * scratch.most_voxels;
  for (std::int64_t number = first; number < end; ++number) {
    const std::int64_t later = std::min(number + kVoxelsAhead, end - 1);
    const std::int64_t points = std::min(voxels[later].points, p.max_points);
    for (std::int64_t at = 0; at < points * p.feature_count; at += kLineFloats)
      __builtin_prefetch(features_of(p, cloud, later) + at);
    write_voxel(p, scratch, cloud, number);
  }
}

void run(const Problem& p, const Call& call) {
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const std::int64_t floats = call.zeroed ? 0 : p.batch * p.max_voxels * p.max_points * p.feature_count;
  const cpu::Team team(call.context, floats / 4 + p.batch * p.capacity * 16);
  team.parallel_for(p.batch + ceil_div(floats, kFloatsPerClearing), [&](std::int64_t task, int /*member*/) {
    if (task < p.batch) {
      p.count[task] = assign_points(p, scratch, task);
      std::fill_n(p.coords + task * p.max_voxels * 4, p.max_voxels * 4, 0);
      if (p.points_per_voxel != nullptr)
        std::fill_n(p.points_per_voxel + task * p.max_voxels, p.max_voxels, 0);
    } else {
      const std::int64_t first = (task - p.batch) * kFloatsPerClearing;
      std::fill_n(p.features + first, std::min(kFloatsPerClearing, floats - first), 0.0F);
    }
  });

  const std::int64_t parts = ceil_div<std::int64_t>(4 * std::int64_t{team.size()}, p.batch);
  team.parallel_for(p.batch * parts, [&](std::int64_t task, int /*member*/) {
    const std::int64_t cloud = task / parts;
    const std::int64_t part = task % parts;
    write_voxels(p, scratch, cloud, p.count[cloud] * part / parts, p.count[cloud] * (part + 1) / parts);
  });
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};

}  // namespace perceptops::voxelize
