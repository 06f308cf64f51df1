#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "core/attributes.h"
#include "core/errors.h"
#include "ops/points/voxelize/problem.h"

// What the descriptions of padded and of packed voxels have in common.
namespace perceptops::voxelize {

inline constexpr std::int64_t kMaxCellsPerAxis = 1 << 20;
inline constexpr std::int64_t kMaxPointsPerVoxel = 1 << 16;
inline constexpr std::int64_t kMaxPoints = 1 << 29;
inline constexpr std::int64_t kMaxChannels = 1 << 12;

/// A range may not be a whole number of voxels. The plugin then rounds halves to even and stops at the
/// range's end; spconv rounds them up and stops at the last cell's.
enum class GridOf : std::uint8_t { kPlugin, kSpconv };

struct Grid {
  std::array<float, 6> range;
  std::array<float, 3> sizes;
  GridOf kind;

  [[nodiscard]] float cells_along(std::size_t axis) const {
    const float cells = (range[axis + 3] - range[axis]) / sizes[axis];
    return kind == GridOf::kPlugin ? std::nearbyint(cells) : std::round(cells);
  }

  [[nodiscard]] Axis along(std::size_t axis) const {
    return {range[axis], kind == GridOf::kPlugin ? range[axis + 3] : std::numeric_limits<float>::infinity(),
            sizes[axis], static_cast<std::int32_t>(cells_along(axis))};
  }

  void check() const {
    expect_finite("point_cloud_range", range);
    expect_finite("voxel_size", sizes);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (range[axis] >= range[axis + 3]) {
        reject("point_cloud_range", "three minima, then three larger maxima", list_text(range));
      }
      if (sizes[axis] <= 0) reject("voxel_size", "positive sizes", list_text(sizes));
      const float cells = cells_along(axis);
      if (cells < 1 || cells > kMaxCellsPerAxis) {
        reject("voxel_size", text("a grid of 1 to ", kMaxCellsPerAxis, " cells along each axis"),
               text(cells, " along ", "xyz"[axis]));
      }
    }
  }
};

}  // namespace perceptops::voxelize
