// Uses every function and class that release 0.3.0 added, as a program of that time could.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <list>
#include <vector>

#include "perceptops/perceptops.h"

namespace {

using namespace perceptops;

/// One of an operator's outputs.
template <class T, class Op>
std::vector<T> result_of(const Op& op, const std::vector<Input>& inputs, std::size_t output = 0) {
  std::list<std::vector<std::byte>> memory;
  const Allocate allocate = [&](std::size_t bytes) { return memory.emplace_back(bytes).data(); };
  const std::size_t bytes = workspace_size(op, inputs, Device::kCpu);
  const Context context{.workspace = allocate(bytes), .workspace_bytes = bytes};
  const Output result = run_allocating(op, inputs, allocate, context).at(output);
  std::int64_t count = 1;
  for (const std::int64_t extent : result.shape) count *= extent;
  const auto* first = static_cast<const T*>(result.data);
  return {first, first + count};
}

bool near(float value, float wanted) { return std::abs(value - wanted) < 1e-4F; }

bool prepares_a_picture() {
  const std::array<std::uint8_t, 2> picture{10, 20};
  const Letterbox op{.size = {2, 2},
                     .fit = Fit::kCorner,
                     .resample = Resample::kPillow,
                     .fill = 7,
                     .dtype = PixelType::kUInt8};
  const std::vector<Input> inputs{{}, {picture.data(), DType::kUInt8, {1, picture.size(), 1}}};
  return result_of<std::uint8_t>(op, inputs) == std::vector<std::uint8_t>{10, 20, 7, 7};
}

bool makes_masks_and_runs() {
  const std::array<float, 4> logits{1, -1, 1, -1};
  const std::vector<Input> inputs{{logits.data(), DType::kFloat32, {1, 1, 2, 2}}};
  const InstanceMasks masks{.size = {2, 2}, .dtype = MaskType::kBool};
  const MaskRuns runs{.size = {2, 2}};
  return result_of<std::uint8_t>(masks, inputs) == std::vector<std::uint8_t>{1, 0, 1, 0} &&
         describe_outputs(masks, inputs)[0].dtype == DType::kBool &&
         result_of<std::int32_t>(runs, inputs) == std::vector{0, 2, 2} &&
         describe_outputs(runs, inputs)[0].shape[0] == kCountedExtent;
}

bool finds_points_in_map_coordinates() {
  const std::array<double, 6> points{5e6 + 0.05, 0, 0, 5e6 + 0.15, 0, 0};
  const std::array<double, 7> box{5e6, 0, 0, 0.2, 1, 1, 0};
  const PointsInBoxes op{.origin = PointsInBoxes::Origin::kCenter, .result = PointsInBoxes::Result::kFirst};
  const std::vector<Input> inputs{{points.data(), DType::kFloat64, {1, 2, 3}},
                                  {box.data(), DType::kFloat64, {1, 1, 7}}};
  return result_of<std::int32_t>(op, inputs) == std::vector{0, -1};
}

bool lowers_scores() {
  const std::array<float, 8> boxes{0, 0, 2, 1, 0, 0, 1, 1};
  const std::array<float, 2> scores{0.9F, 0.8F};
  const std::vector<Input> inputs{{boxes.data(), DType::kFloat32, {1, 2, 4}},
                                  {scores.data(), DType::kFloat32, {1, 2}}};
  return near(result_of<float>(SoftNms{.method = SoftNms::Method::kLinear}, inputs, 2).at(1), 0.4F);
}

bool makes_voxels() {
  const std::array<float, 6> points{1.25F, 0.5F, 0.5F, 1.75F, 0.5F, 0.5F};
  const std::vector<Input> inputs{{points.data(), DType::kFloat32, {2, 3}}};
  const VoxelCoords coords{.point_cloud_range = {0, 0, 0, 2, 1, 1}, .voxel_size = {1, 1, 1}};
  const VoxelizePacked packed{
      .point_cloud_range = coords.point_cloud_range, .voxel_size = coords.voxel_size, .mean = true};
  return result_of<std::int32_t>(coords, inputs) == std::vector{0, 0, 1, 0, 0, 1} &&
         result_of<float>(packed, inputs) == std::vector{1.5F, 0.5F, 0.5F};
}

bool measures_overlaps() {
  const std::array<float, 5> inner{0, 0, 1, 2, 0};
  const std::array<float, 5> outer{0, 0, 4, 4, 0};
  const float one = 1;
  std::vector<Input> inputs{{inner.data(), DType::kFloat32, {1, 5}}, {outer.data(), DType::kFloat32, {1, 5}}};
  const bool forward = near(result_of<float>(RotatedIou{.overlap = Overlap::kArea}, inputs).at(0), 2) &&
                       near(result_of<float>(RotatedIou{.overlap = Overlap::kIof}, inputs).at(0), 1);
  inputs.push_back({&one, DType::kFloat32, {1}});
  return forward &&
         near(result_of<float>(RotatedIouBackward{.overlap = Overlap::kIou}, inputs).at(2), 0.125F);
}

}  // namespace

int main() try {
  const bool works = prepares_a_picture() && makes_masks_and_runs() && finds_points_in_map_coordinates() &&
                     lowers_scores() && makes_voxels() && measures_overlaps();
  return works ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
