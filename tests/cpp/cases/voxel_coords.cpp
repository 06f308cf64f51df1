#include "support/suite.h"

namespace perceptops::test {
namespace reference {

std::vector<Expected> voxel_coords(const Attributes& attributes, const std::vector<Array>& in) {
  const auto value = [&](const char* name, Index i) { return static_cast<float>(attributes.at(name)[i]); };
  const Array& points = in[0];
  Array coords(kI32, {points.shape[0], 3});
  for (Index point = 0; point < points.shape[0]; ++point) {
    std::array<float, 3> cells{};
    bool inside = true;
    for (Index axis = 0; axis < 3; ++axis) {
      const float low = value("point_cloud_range", axis);
      const float size = value("voxel_size", axis);
      const float offset = static_cast<float>(points[point * points.shape[1] + axis]) - low;
      cells[axis] = std::floor(offset / size);
      inside &= offset >= 0 && cells[axis] < std::round((value("point_cloud_range", axis + 3) - low) / size);
    }
    for (Index axis = 0; axis < 3; ++axis) coords.set(point * 3 + axis, inside ? cells[2 - axis] : -1);
  }
  return {Expected(coords)};
}

}  // namespace reference

namespace {

/// Along y the range is 12.5 voxels, so the last cell ends past it.
Attributes grid() {
  return {{"point_cloud_range", {0, -3, -2, 6.4, 3.25, 2}}, {"voxel_size", {0.16, 0.5, 4}}};
}

/// Many coordinates lie on the faces of cells.
Case make(Random& random, Index points, Index channels) {
  const auto coordinate = [&](Index /*i*/) {
    if (random.chance(0.02)) return random.junk_float();
    return random.pick({random.real(-4, 7), 0.16 * random.integer(0, 41), 0.5 * random.integer(-7, 7)});
  };
  return {"", grid(), {Array(kF32, {points, channels}, coordinate)}};
}

Cases sizes(Random& random) {
  return {make(random, 0, 4), make(random, 1, 3), make(random, 257, 5), make(random, 40001, 4)};
}

std::vector<HugeCase> huge_cases(Random& random) { return {{make(random, 10007, 3), {0}}}; }

Outline sample(const Sizes& s) { return {grid(), {{s.a, s.b}}}; }

const bool kAdded = add_suite({.op = "voxel_coords",
                               .sample = sample,
                               .reference = reference::voxel_coords,
                               .groups = {{"sizes_and_junk", sizes}},
                               .huge_cases = huge_cases});

}  // namespace
}  // namespace perceptops::test
