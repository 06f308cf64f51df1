// The clouds' positions are laid side by side, and voxelize's kernels group them. The last kernel puts each
// voxel's members in order, as voxelize's does, and tells each its voxel and its place.

#include "ops/points/packed/cuda_clouds.cuh"
#include "ops/points/voxelize/cuda_members.cuh"

namespace perceptops::packed_voxels {
namespace {

using voxelize::Job;
using voxelize::kVoxelLanes;
using voxelize::kWarpVoxels;
using voxelize::Lists;
using voxelize::Members;

static_assert(kThreads == voxelize::kThreads);
#if __CUDA_ARCH__ == 750
constexpr int kResidentBlocks = 4;  // all that Turing has room for
#else
constexpr int kResidentBlocks = 6;  // on one multiprocessor
#endif

/// The clouds as one padded batch.
struct Batch {
  int capacity;
  float4* positions;
  int* lengths;
  int* first_points;

  Batch(const AssignProblem& p, Workspace& workspace)
      : capacity(p.clouds.longest()),
        positions(workspace.take<float4>(p.clouds.count() * capacity)),
        lengths(workspace.take<int>(p.clouds.count())),
        first_points(workspace.take<int>(p.clouds.count())) {}
};

struct Scratch {
  Batch batch;
  voxelize::Problem padded;  ///< Without features and coordinates.
  voxelize::Scratch groups;

  Scratch(const AssignProblem& p, Workspace& workspace)
      : batch(p, workspace),
        padded{.batch = p.clouds.count(),
               .capacity = batch.capacity,
               .channels = 4,
               .x = p.axes.x,
               .y = p.axes.y,
               .z = p.axes.z,
               .max_voxels = std::min(p.max_voxels, batch.capacity),
               .max_points = p.max_points,
               .feature_count = 0,
               .points = reinterpret_cast<const float*>(batch.positions),
               .num_points = batch.lengths,
               .features = nullptr,
               .coords = nullptr,
               .count = p.count,
               .points_per_voxel = nullptr},
        groups(padded, workspace) {}
};

__global__ __launch_bounds__(kThreads) void lay_out(const __grid_constant__ CloudTable table, AssignProblem p,
                                                    Batch batch) {
  const Point point = table.own_point();
  cuda::await_previous_kernel();
  if (point.index == 0) {
    batch.lengths[point.cloud] = point.cloud_length;
    batch.first_points[point.cloud] = point.number;
  }
  if (!point.exists()) return;
  batch.positions[std::int64_t{point.cloud} * batch.capacity + point.index] = {
      point.values[0], point.values[1], point.values[2], 0};
  p.voxel_of_point[point.number] = -1;
  p.place_of_point[point.number] = -1;
  p.points_per_voxel[point.number] = 0;
}

__global__ __launch_bounds__(kThreads, kResidentBlocks) void tell_points(const __grid_constant__ Job job,
                                                                         AssignProblem p, Batch batch,
                                                                         cuda::Divisor blocks_per_cloud) {
  __shared__ unsigned totals[cuda::kWarp];
  const voxelize::Scratch& groups = job.scratch;
  const auto [cloud, block] = blocks_per_cloud.divide(blockIdx.x);
  const unsigned blocks = blocks_per_cloud.narrow();
  cuda::await_previous_kernel();
  const unsigned count = p.count[cloud];
  const unsigned crowds = groups.tallies[cloud].crowds;
  const int first_point = batch.first_points[cloud];
  const unsigned first_voxel =
      cuda::Team{kThreads}.sum(reinterpret_cast<const unsigned*>(p.count), cloud, totals);

  const auto tell = [&](unsigned voxel, const unsigned* sorted, unsigned kept, unsigned thread,
                        unsigned threads) {
#pragma unroll 1
    for (unsigned place = thread; place < kept; place += threads) {
      p.voxel_of_point[first_point + sorted[place]] = first_voxel + voxel;
      p.place_of_point[first_point + sorted[place]] = place;
    }
    if (thread == 0 && kept > 0) p.points_per_voxel[first_voxel + voxel] = kept;
  };

  const std::int64_t cloud_start = std::int64_t{cloud} * batch.capacity;
  const unsigned* members = groups.members + cloud_start;
#pragma unroll 1
  for (unsigned i = blocks - 1 - block; i < crowds; i += blocks) {  // the last blocks have the fewest voxels
    const voxelize::Crowd crowd = groups.crowds[std::int64_t{cloud} * groups.crowd_room + i];
    const unsigned kept = min(crowd.members.size, p.max_points);
    unsigned* sorted = reinterpret_cast<unsigned*>(groups.entries) + cloud_start + crowd.members.start;
    voxelize::sort_by_marking(members + crowd.members.start, crowd.members.size, crowd.lowest, kept, sorted);
    tell(crowd.voxel, sorted, kept, threadIdx.x, kThreads);
  }

  // Neighbouring voxels are alike in size, so a warp takes them from far apart.
  Lists& lists = reinterpret_cast<Lists*>(cuda::shared_memory())[cuda::warp_index()];
  const unsigned quarter = ceil_div(count, kWarpVoxels);
  const unsigned group = cuda::lane_index() / kVoxelLanes;
#pragma unroll 1
  for (unsigned first = cuda::warp_index() * blocks + block; first < quarter;
       first += blocks * (kThreads / cuda::kWarp)) {
    const unsigned voxel = first + group * quarter;
    Members own = voxel < count ? groups.voxels[std::int64_t{cloud} * groups.voxel_room + voxel] : Members{};
    if (own.size > voxelize::kCrowd) own.size = 0;
    voxelize::sort_members(members, own, lists);
    tell(voxel, lists.sorted[group], min(own.size, p.max_points), threadIdx.x % kVoxelLanes, kVoxelLanes);
    __syncwarp();
  }
}

void run(const AssignProblem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  launch_on_points(launch, lay_out, p.clouds, p, scratch.batch);

  Job job{.p = scratch.padded,
          .scratch = scratch.groups,
          .hashed = true,
          .staged = false,
          .background_zeros = false,
          .late_rows = static_cast<unsigned>(scratch.padded.max_voxels)};  // so none is zeroed
  job.avoid_hashing();
  group_points(job, launch);

  const std::int64_t blocks = std::clamp<std::int64_t>(
      ceil_div(job.p.max_voxels, kThreads / kVoxelLanes), 1,
      std::max<std::int64_t>(kResidentBlocks * launch.multiprocessors() / job.p.batch, 1));
  constexpr std::size_t kSharedBytes =
      std::max(sizeof(voxelize::Marks), kThreads / cuda::kWarp * sizeof(Lists));
  launch(tell_points, {job.p.batch * blocks, kThreads, kSharedBytes}, job, p, scratch.batch,
         cuda::Divisor(blocks));
}

}  // namespace

const Backend<AssignProblem> kAssignOnCuda{{}, size_of_scratch<Scratch, AssignProblem>, run};

}  // namespace perceptops::packed_voxels
