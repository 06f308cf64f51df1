// A thread for each point.

#include "cuda/launch.cuh"
#include "ops/points/coords/problem.h"

namespace perceptops::voxel_coords {
namespace {

constexpr int kThreads = 256;

__global__ void write_coords(Problem p) {
  cuda::await_previous_kernel();
  if (const std::int64_t point = cuda::grid_thread(); point < p.count) p.write(point);
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  launch(write_coords, {ceil_div(p.count, kThreads), kThreads}, p);
}

}  // namespace

const Backend<Problem> kCudaBackend{.kernels = {}, .workspace_size = nullptr, .run = run};

}  // namespace perceptops::voxel_coords
