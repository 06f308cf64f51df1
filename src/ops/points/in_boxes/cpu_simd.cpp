#include <limits>

#include "cpu/simd.h"
#include "ops/points/in_boxes/cpu_kernels.h"

PERCEPTOPS_BEGIN_SIMD
namespace perceptops::points_in_boxes {
namespace {

using cpu::Floats;
using cpu::Fold;
using cpu::kLanes;

Hull hull_of(const Tile& tile) {
  Floats x1 = cpu::splat(std::numeric_limits<float>::infinity());
  Floats y1 = x1;
  Floats x2 = -x1;
  Floats y2 = -x1;
  for (int at = 0; at < Tile::kPoints; at += kLanes) {
    const Floats x = cpu::load_floats(&tile.x[at]);
    const Floats y = cpu::load_floats(&tile.y[at]);
    x1 = cpu::smaller(x, x1);  // in this order a NaN is passed over
    y1 = cpu::smaller(y, y1);
    x2 = cpu::larger(x, x2);
    y2 = cpu::larger(y, y2);
  }
  return {cpu::fold<Fold::kMin>(x1), cpu::fold<Fold::kMin>(y1), cpu::fold<Fold::kMax>(x2),
          cpu::fold<Fold::kMax>(y2)};
}

int find_within(const Tile& tile, const Hull& hull, std::int32_t* places) {
  const auto [x1, y1, x2, y2] = hull;
  int count = 0;
  for (int at = 0; at < Tile::kPoints; at += kLanes) {
    const Floats x = cpu::load_floats(&tile.x[at]);
    const Floats y = cpu::load_floats(&tile.y[at]);
    const std::uint32_t lanes = cpu::lanes_where((x >= x1) & (x <= x2) & (y >= y1) & (y <= y2));
    if (lanes == 0) continue;
    cpu::store_chosen(places + count, cpu::lane_numbers() + at, lanes);
    count += std::popcount(lanes);
  }
  return count;
}

}  // namespace
}  // namespace perceptops::points_in_boxes
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::points_in_boxes::CpuKernels, perceptops::points_in_boxes::hull_of,
                          perceptops::points_in_boxes::find_within)
