#pragma once

#include <array>
#include <vector>

#include "cpu/isa.h"
#include "ops/points/packed/problem.h"

namespace perceptops::packed_voxels {

/// Those of a run of points that are inside the grid.
struct Located {
  static constexpr std::int32_t kRun = 1024;
  using List = std::array<std::uint32_t, kRun + cpu::kMaxLanes>;

  List point;     ///< Counted from the run's start.
  List cell_low;  ///< The two words of z, y and x, in 20 bits each.
  List cell_high;
  List hash;  ///< Its top bits are the best.
};

struct CpuKernels {
  /// Lists up to Located::kRun points, and gives how many are inside.
  std::int32_t (*locate)(const Axes& axes, const float* points, std::int32_t channels, std::int32_t count,
                         Located& located);
};

/// The number of each cloud's first point, and then of all points.
inline std::vector<std::int32_t> first_points(const Clouds& clouds) {
  std::vector<std::int32_t> firsts{0};
  for (std::int64_t cloud = 0; cloud < clouds.count(); ++cloud)
    firsts.push_back(firsts.back() + clouds.length(cloud));
  return firsts;
}

}  // namespace perceptops::packed_voxels
