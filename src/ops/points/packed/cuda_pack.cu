// The outputs are cleared, and each point then drops into its place. For means that place is in the
// workspace, where a voxel has just the room for its points, and one thread adds up each channel in order.

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "cuda/vectors.cuh"
#include "ops/points/packed/both_steps.h"
#include "ops/points/packed/cuda_clouds.cuh"

namespace perceptops::packed_voxels {
namespace {

struct Scratch {
  unsigned* rows_taken;
  unsigned* starts;  ///< Each voxel's first row.
  float* rows;

  Scratch(const PackProblem& p, Workspace& workspace)
      : rows_taken(workspace.take<unsigned>(p.mean ? 1 : 0)),
        starts(workspace.take<unsigned>(p.mean ? p.voxel_count : 0)),
        rows(workspace.take<float>(p.mean ? std::int64_t{p.point_count} * p.channels : 0)) {}
};

__global__ __launch_bounds__(kThreads) void clear_outputs(const __grid_constant__ PackProblem p,
                                                          Scratch scratch) {
  cuda::await_previous_kernel();
  const std::int64_t thread = cuda::grid_thread();
  const std::int64_t threads = cuda::grid_threads();
  for (std::int64_t voxel = thread; voxel < p.voxel_count; voxel += threads)
    p.points_per_voxel[voxel] = p.sizes[voxel];
  cuda::fill_zero(p.coords, std::int64_t{p.voxel_count} * 4, thread, threads);
  if (!p.mean) cuda::fill_zero(p.voxels, p.voxel_values(), thread, threads);
  if (p.mean && thread == 0) *scratch.rows_taken = 0;
}

__global__ __launch_bounds__(kThreads) void take_rows(const __grid_constant__ PackProblem p,
                                                      Scratch scratch) {
  __shared__ unsigned totals[cuda::kWarp];
  const std::int64_t voxel = cuda::grid_thread();
  cuda::await_previous_kernel();
  const cuda::Prefix rows = cuda::Team{kThreads}.prefix(voxel < p.voxel_count ? p.sizes[voxel] : 0, totals);
  const unsigned start = cuda::load_once([&] { return atomicAdd(scratch.rows_taken, rows.total); });
  if (voxel < p.voxel_count) scratch.starts[voxel] = start + rows.before;
}

__global__ __launch_bounds__(kThreads) void drop_points(const __grid_constant__ CloudTable table,
                                                        const __grid_constant__ PackProblem p,
                                                        Scratch scratch) {
  const Point point = table.own_point();
  cuda::await_previous_kernel();
  if (!point.exists()) return;
  const int voxel = p.voxel_of_point[point.number];
  const int place = p.place_of_point[point.number];
  if (p.voxel_of_point_copy != nullptr) p.voxel_of_point_copy[point.number] = voxel;
  if (!p.holds(voxel, place)) return;
  const std::int64_t row = (p.mean ? scratch.starts[voxel] : std::int64_t{voxel} * p.max_points) + place;
  if (p.mean && row >= p.point_count) return;
  float* target = (p.mean ? scratch.rows : p.voxels) + row * p.channels;
  if (p.channels == 4 && cuda::is_aligned(point.values) && cuda::is_aligned(target)) {
    *reinterpret_cast<float4*>(target) = *reinterpret_cast<const float4*>(point.values);
  } else {
    for (int channel = 0; channel < p.channels; ++channel) target[channel] = point.values[channel];
  }
  if (place == 0) p.write_coords(voxel, point.cloud, point.values);
}

__global__ __launch_bounds__(kThreads) void average_rows(const __grid_constant__ PackProblem p,
                                                         Scratch scratch, cuda::Divisor channels) {
  const auto [voxel, channel] = channels.divide(cuda::grid_thread());
  cuda::await_previous_kernel();
  if (voxel >= p.voxel_count) return;
  const int points = p.sizes[voxel];
  const std::int64_t start = scratch.starts[voxel];
  const std::int64_t end = min(start + points, std::int64_t{p.point_count});
  double sum = 0;
#pragma unroll 4
  for (std::int64_t row = start; row < end; ++row) sum += scratch.rows[row * p.channels + channel];
  p.voxels[cuda::grid_thread()] = mean_of(sum, points);
}

void run(const PackProblem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  launch(clear_outputs, {4 * launch.multiprocessors(), kThreads}, p, scratch);
  if (p.mean) launch(take_rows, {ceil_div(p.voxel_count, kThreads), kThreads}, p, scratch);
  launch_on_points(launch, drop_points, p.clouds, p, scratch);
  if (p.mean)
    launch(average_rows, {ceil_div(p.voxel_values(), kThreads), kThreads}, p, scratch,
           cuda::Divisor(p.channels));
}

}  // namespace

const Backend<PackProblem> kPackOnCuda{{}, size_of_scratch<Scratch, PackProblem>, run};
constinit const Backend<Problem> kCudaBackend =
    BothSteps<kAssignOnCuda, kPackOnCuda, cuda::copy_to_host>::backend();

}  // namespace perceptops::packed_voxels
