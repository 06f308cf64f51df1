#pragma once

#include <array>

#include "cpu/isa.h"
#include "ops/points/in_boxes/rules.h"

namespace perceptops::points_in_boxes {

/// Some points that follow each other, seen from above and rounded. Unused places hold NaN.
struct alignas(64) Tile {
  static constexpr int kPoints = 256;

  std::array<float, kPoints> x, y;
};

struct CpuKernels {
  /// The least hull around the tile's points.
  Hull (*hull_of)(const Tile& tile);

  /// Lists the places of the points within a hull, and gives their number. `places` has room for a whole
  /// tile.
  int (*find_within)(const Tile& tile, const Hull& hull, std::int32_t* places);
};

}  // namespace perceptops::points_in_boxes
