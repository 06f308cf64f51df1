#pragma once

#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "ops/points/packed/problem.h"

namespace perceptops::packed_voxels {

inline constexpr int kThreads = 256;

/// The point that one thread takes, if it has one.
struct Point {
  int cloud;
  int cloud_length;
  int index;   ///< In its cloud.
  int number;  ///< Through all clouds.
  const float* values;

  [[nodiscard]] __device__ bool exists() const { return index < cloud_length; }
};

/// Some of the clouds, as a kernel's argument. Each gets the same number of blocks, and at least one.
struct CloudTable {
  static constexpr int kClouds = 32;  // large arguments slow a launch

  cuda::Divisor blocks_per_cloud;
  int first_cloud;
  int channels;
  int first_points[kClouds + 1];
  const float* points[kClouds];

  [[nodiscard]] __device__ Point own_point() const {
    const auto [entry, block] = blocks_per_cloud.divide(blockIdx.x);
    const int index = block * kThreads + threadIdx.x;
    return {first_cloud + static_cast<int>(entry), first_points[entry + 1] - first_points[entry], index,
            first_points[entry] + index, points[entry] + std::int64_t{index} * channels};
  }
};

/// Launches kernel(table, arguments...) with a thread for each point.
template <class Kernel, class... Arguments>
void launch_on_points(const cuda::Launcher& launch, Kernel kernel, const Clouds& clouds,
                      const Arguments&... arguments) {
  int next_point = 0;
  for (int first = 0; first < clouds.count(); first += CloudTable::kClouds) {
    const Clouds some{
        clouds.tensors.subspan(first, std::min<std::int64_t>(clouds.count() - first, CloudTable::kClouds))};
    CloudTable table{
        cuda::Divisor(ceil_div(some.longest(), kThreads)), first, some.channels(), {next_point}, {}};
    for (int i = 0; i < some.count(); ++i) {
      table.points[i] = some.points(i);
      table.first_points[i + 1] = next_point += some.length(i);
    }
    launch(kernel, {some.count() * table.blocks_per_cloud.value(), kThreads}, table, arguments...);
  }
}

}  // namespace perceptops::packed_voxels
