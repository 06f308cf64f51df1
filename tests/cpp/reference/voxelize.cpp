#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "reference/voxels.h"

namespace perceptops::test::reference {
namespace {

using Cell = std::array<float, 3>;

struct Grid {
  const AttributeValue& range;
  const AttributeValue& sizes;

  [[nodiscard]] std::optional<Cell> cell_of(const Array& points, Index offset) const {
    Cell cell{};
    for (int axis = 0; axis < 3; ++axis) {
      const auto low = static_cast<float>(range[axis]);
      const auto high = static_cast<float>(range[axis + 3]);
      const auto size = static_cast<float>(sizes[axis]);
      const auto coordinate = static_cast<float>(points[offset + axis]);
      cell[axis] = std::floor((coordinate - low) / size);
      const bool inside =
          low <= coordinate && coordinate < high && cell[axis] < std::rint((high - low) / size);
      if (!inside) return std::nullopt;
    }
    return cell;
  }
};

struct Voxel {
  Cell cell;
  std::vector<Index> members;  ///< Offsets into points.
};

void write_features(const Grid& grid, const Array& points, const Voxel& voxel, Index width, Index offset,
                    Expected& features) {
  const Index channels = points.shape[2];
  const auto count = static_cast<double>(voxel.members.size());
  std::array<double, 3> mean{};
  for (const Index member : voxel.members) {
    for (int axis = 0; axis < 3; ++axis) mean[axis] += points[member + axis] / count;
  }
  for (const Index member : voxel.members) {
    for (Index f = 0; f < std::min(width, channels); ++f) features.set(offset + f, points[member + f]);
    for (Index f = channels; f < width; ++f) {
      const Index axis = (f - channels) % 3;
      const double coordinate = points[member + axis];
      if (f < channels + 3) {
        const double scale = std::abs(mean[axis]) + grid.sizes[axis];
        features.set(offset + f, coordinate - mean[axis], kEpsilon * scale * (2 + count / 4));
      } else {
        const double centre = (voxel.cell[axis] + 0.5) * grid.sizes[axis] + grid.range[axis];
        const double scale = std::abs(grid.range[axis]) + std::abs(centre) + grid.sizes[axis];
        features.set(offset + f, coordinate - centre, 2 * kEpsilon * scale);
      }
    }
    offset += width;
  }
}

}  // namespace

std::vector<Expected> voxelize(const Attributes& attributes, const std::vector<Array>& in) {
  const Array& points = in[0];
  const Grid grid{attributes.at("point_cloud_range"), attributes.at("voxel_size")};
  const Index batch = points.shape[0];
  const Index capacity = points.shape[1];
  const Index max_voxels = integer(attributes, "max_voxels");
  const Index max_points = integer(attributes, "max_points_per_voxel");
  const Index width = integer(attributes, "num_features");
  Expected features(DType::kFloat32, {batch, max_voxels, max_points, width});
  Array coords(DType::kInt32, {batch, max_voxels, 4});
  Array count(DType::kInt32, {batch});
  Array points_per_voxel(DType::kInt32, {batch, max_voxels});
  for (Index cloud = 0; cloud < batch; ++cloud) {
    const Index given = in.size() > 1 && in[1].present() ? static_cast<Index>(in[1][cloud]) : capacity;
    std::map<Cell, std::size_t> numbers;
    std::vector<Voxel> voxels;
    for (Index i = 0; i < std::min(given, capacity); ++i) {
      const Index offset = (cloud * capacity + i) * points.shape[2];
      const std::optional<Cell> cell = grid.cell_of(points, offset);
      if (!cell) continue;
      const auto [entry, is_new] = numbers.try_emplace(*cell, voxels.size());
      if (is_new) voxels.push_back({*cell, {}});
      std::vector<Index>& members = voxels[entry->second].members;
      if (std::ssize(members) < max_points) members.push_back(offset);
    }
    if (std::ssize(voxels) > max_voxels) voxels.resize(max_voxels);
    count.set(cloud, static_cast<double>(voxels.size()));
    Index row = cloud * max_voxels;
    for (const Voxel& voxel : voxels) {
      for (int axis = 0; axis < 3; ++axis) coords.set(row * 4 + 3 - axis, voxel.cell[axis]);
      points_per_voxel.set(row, static_cast<double>(voxel.members.size()));
      write_features(grid, points, voxel, width, row++ * max_points * width, features);
    }
  }
  return {features, Expected(coords), Expected(count), Expected(points_per_voxel)};
}

}  // namespace perceptops::test::reference
