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

}  // namespace

std::vector<Array> assignment(const Attributes& attributes, const std::vector<Array>& clouds) {
  const Index max_voxels = integer(attributes, "max_voxels");
  const double max_points = number(attributes, "max_points_per_voxel");
  std::vector<double> voxel_of_point;
  std::vector<double> place_of_point;
  std::vector<double> sizes;
  std::vector<double> counts;
  for (const Array& cloud : clouds) {
    std::map<SpconvCell, std::size_t> voxels;
    for (Index point = 0; point < cloud.shape[0]; ++point) {
      const std::optional<SpconvCell> cell = spconv_cell(attributes, cloud, point);
      if (cell && !voxels.contains(*cell) && (max_voxels == 0 || std::ssize(voxels) < max_voxels)) {
        voxels[*cell] = sizes.size();
        sizes.push_back(0);
      }
      const auto found = cell ? voxels.find(*cell) : voxels.end();
      const bool kept = found != voxels.end() && (max_points == 0 || sizes[found->second] < max_points);
      voxel_of_point.push_back(kept ? static_cast<double>(found->second) : -1);
      place_of_point.push_back(kept ? sizes[found->second]++ : -1);
    }
    counts.push_back(static_cast<double>(voxels.size()));
  }
  const Array count = Array::of(kI32, {std::ssize(counts)}, counts);
  const Shape points{std::ssize(voxel_of_point)};
  sizes.resize(voxel_of_point.size());
  return {count, Array::of(kI32, points, voxel_of_point), Array::of(kI32, points, place_of_point),
          Array::of(kI32, points, sizes)};
}

std::vector<Expected> assign_voxels(const Attributes& attributes, const std::vector<Array>& in) {
  const std::vector<Array> outputs = assignment(attributes, in);
  return {outputs.begin(), outputs.end()};
}

std::vector<Expected> pack_voxels(const Attributes& attributes, const std::vector<Array>& in) {
  const Index count = integer(attributes, "voxel_count");
  const Index max_points = integer(attributes, "max_points_per_voxel");
  const bool mean = integer(attributes, "mean") != 0;
  const Index channels = in[3].shape[1];
  Array voxels(kF32, {count, mean ? 0 : max_points, channels});
  Array coords(kI32, {count, 4});
  std::vector<double> sums(count * channels);
  Index next = 0;
  for (std::size_t sample = 0; sample + 3 < in.size(); ++sample) {
    const Array& cloud = in[sample + 3];
    for (Index point = 0; point < cloud.shape[0]; ++point, ++next) {
      const auto voxel = static_cast<Index>(in[0][next]);
      const auto place = static_cast<Index>(in[1][next]);
      if (voxel < 0 || voxel >= count || place < 0 || (max_points > 0 && place >= max_points)) continue;
      const SpconvCell cell = spconv_cell(attributes, cloud, point).value();
      coords.set(voxel * 4, static_cast<double>(sample));
      for (int axis = 0; axis < 3; ++axis) coords.set(voxel * 4 + 3 - axis, cell[axis]);
      for (Index c = 0; c < channels; ++c) {
        sums[voxel * channels + c] += cloud[point * channels + c];
        if (!mean)
          voxels.set_bits((voxel * max_points + place) * channels + c, cloud.bits(point * channels + c));
      }
    }
  }
  Expected means(kF32, {count, channels});
  for (Index i = 0; i < count * channels; ++i) {
    const double value = sums[i] / std::max(in[2][i / channels], 1.0);
    means.set(i, value, std::isfinite(value) ? std::abs(value) * kEpsilon : 0);
  }
  return {mean ? means : Expected(voxels), Expected(coords),
          Expected(Array(kI32, {count}, [&](Index voxel) { return in[2][voxel]; }))};
}

std::vector<Expected> voxelize_packed(const Attributes& attributes, const std::vector<Array>& in) {
  std::vector<Array> assigned = assignment(attributes, in);
  Attributes counted = attributes;
  counted["voxel_count"] = {0};
  for (Index cloud = 0; cloud < assigned[0].size(); ++cloud) counted["voxel_count"][0] += assigned[0][cloud];
  assigned.insert(assigned.end(), in.begin(), in.end());
  std::vector<Expected> outputs = pack_voxels(counted, {assigned.begin() + 1, assigned.end()});
  outputs.emplace_back(assigned[1]);
  return outputs;
}

}  // namespace perceptops::test::reference
