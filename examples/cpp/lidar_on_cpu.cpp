#include <perceptops/perceptops.h>

#include <deque>
#include <iostream>
#include <vector>

int main() {
  using perceptops::DType;
  // x, y, z and intensity, as in a KITTI scan. The last point is behind the car.
  const std::vector<float> scan{10.0F, 2.1F, -1, 0.3F, 10.05F, 2.2F, 0, 0.5F,
                                30,    -5,   -1, 0.9F, -4,     0,    0, 0.1F};
  const perceptops::Input cloud{scan.data(), DType::kFloat32, {scan.size() / 4, 4}};

  perceptops::VoxelizePacked pillars;
  pillars.point_cloud_range = {0, -39.68F, -3, 69.12F, 39.68F, 1};
  pillars.voxel_size = {0.16F, 0.16F, 4};
  pillars.max_points_per_voxel = 32;

  std::vector<std::byte> workspace(perceptops::workspace_size(pillars, {cloud}, perceptops::Device::kCpu));
  perceptops::Context context;
  context.workspace = workspace.data();
  context.workspace_bytes = workspace.size();

  std::deque<std::vector<std::byte>> memory;
  const auto allocate = [&](std::size_t bytes) { return memory.emplace_back(bytes).data(); };
  const std::vector<perceptops::Output> outputs =
      perceptops::run_allocating(pillars, {cloud}, allocate, context);

  const auto* coords = static_cast<const std::int32_t*>(outputs[1].data);  // cloud, z, y, x
  const auto* sizes = static_cast<const std::int32_t*>(outputs[2].data);
  for (std::int64_t i = 0; i < outputs[2].shape[0]; ++i) {
    std::cout << sizes[i] << " in row " << coords[4 * i + 2] << ", column " << coords[4 * i + 3] << '\n';
  }
}
