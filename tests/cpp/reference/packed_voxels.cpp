#include "reference/voxels.h"

#include <cmath>
#include <map>
#include <optional>

namespace perceptops::test::reference {
namespace {

using SpconvCell = std::array<float, 3>;

std::optional<SpconvCell> spconv_cell(const Attributes& attributes, const Array& cloud, Index point) {
  const AttributeValue& range = attributes.at("point_cloud_range");
  const AttributeValue& sizes = attributes.at("voxel_size");
  SpconvCell cell{};
  for (int axis = 0; axis < 3; ++axis) {
    const auto low = static_cast<float>(range[axis]);
    const auto size = static_cast<float>(sizes[axis]);
    const auto coordinate = static_cast<float>(cloud[point * cloud.shape[1] + axis]);
    cell[axis] = std::floor((coordinate - low) / size);
    const float cells = std::floor((static_cast<float>(range[axis + 3]) - low) / size + 0.5F);
    if (!(coordinate >= low && cell[axis] < cells)) return std::nullopt;
  }
  return cell;
}

struct PackedVoxel {
  std::size_t cloud;
  SpconvCell cell;
  std::vector<Index> points{};
};

}  // namespace

std::vector<Expected> voxelize_packed(const Attributes& attributes, const std::vector<Array>& in) {
  const Index max_voxels = integer(attributes, "max_voxels");
  const Index max_points = integer(attributes, "max_points_per_voxel");
  std::vector<PackedVoxel> voxels;
  std::vector<double> voxel_of_point;
  for (std::size_t cloud = 0; cloud < in.size(); ++cloud) {
    std::map<SpconvCell, std::size_t> numbers;
    for (Index point = 0; point < in[cloud].shape[0]; ++point) {
      const std::optional<SpconvCell> cell = spconv_cell(attributes, in[cloud], point);
      if (cell && !numbers.contains(*cell) && (max_voxels == 0 || std::ssize(numbers) < max_voxels)) {
        numbers[*cell] = voxels.size();
        voxels.push_back({cloud, *cell});
      }
      const auto found = cell ? numbers.find(*cell) : numbers.end();
      const bool kept = found != numbers.end() &&
                        (max_points == 0 || std::ssize(voxels[found->second].points) < max_points);
      if (kept) voxels[found->second].points.push_back(point);
      voxel_of_point.push_back(kept ? static_cast<double>(found->second) : -1);
    }
  }

  const Index count = std::ssize(voxels);
  const Index channels = in[0].shape[1];
  const bool mean = integer(attributes, "mean") != 0;
  Array rows(kF32, {count, mean ? 0 : max_points, channels});
  Expected means(kF32, {count, channels});
  Array coords(kI32, {count, 4});
  Array sizes(kI32, {count});
  for (Index v = 0; v < count; ++v) {
    const auto& [cloud, cell, points] = voxels[v];
    coords.set(v * 4, static_cast<double>(cloud));
    for (int axis = 0; axis < 3; ++axis) coords.set(v * 4 + 3 - axis, cell[axis]);
    sizes.set(v, static_cast<double>(points.size()));
    for (Index c = 0; c < channels; ++c) {
      double sum = 0;
      for (Index place = 0; place < std::ssize(points); ++place) {
        const Index at = points[place] * channels + c;
        sum += in[cloud][at];
        if (!mean) rows.set_bits((v * max_points + place) * channels + c, in[cloud].bits(at));
      }
      const double value = sum / sizes[v];
      means.set(v * channels + c, value, std::abs(value) * kEpsilon);
    }
  }
  return {mean ? means : Expected(rows), Expected(coords), Expected(sizes),
          Expected(Array::of(kI32, {voxel_of_point.size()}, voxel_of_point))};
}

}  // namespace perceptops::test::reference
