// A warp sorts the members of four voxels, and eight lanes then write each one's row. The first blocks take
// the crowded voxels instead, a whole block to each.

#include "ops/points/voxelize/cuda_members.cuh"

namespace perceptops::voxelize {
namespace {

using cuda::kAllLanes;
using cuda::kWarp;

constexpr int kResidentBlocks = 4;  // on one multiprocessor
constexpr unsigned kBlockVoxels = kThreads / kVoxelLanes;

/// How much of a row write_voxels() writes: where it stages the values, up to the end of a 32-byte sector.
__device__ unsigned written_values(const Job& job, unsigned kept) {
  const unsigned live = kept * job.p.feature_count;
  return job.staged ? min((live + 7) / 8 * 8, job.row_values()) : live;
}

/// A whole warp calls this. Each kVoxelLanes write the features of one voxel's `kept` points, which may be
/// none, and its other outputs.
__device__ void write_voxels(const Job& job, unsigned cloud, unsigned voxel, const unsigned* numbers,
                             unsigned kept, float* stage) {
  const Problem& p = job.p;
  const unsigned member = threadIdx.x % kVoxelLanes;
  const unsigned channels = p.channels;
  const unsigned features = p.feature_count;
  const auto point_at = [&, points = job.points_of(cloud)](unsigned i) {
    return points + std::uint64_t{numbers[i]} * channels;
  };

  float sums[3] = {};
#pragma unroll 1
  for (unsigned first = member; first < kept; first += 4 * kVoxelLanes) {
    float terms[4][3] = {};
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      if (first + j * kVoxelLanes >= kept) continue;
      const float* point = point_at(first + j * kVoxelLanes);
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) terms[j][axis] = point[axis];
    }
#pragma unroll
    for (int axis = 0; axis < 3; ++axis)
      sums[axis] += (terms[0][axis] + terms[1][axis]) + (terms[2][axis] + terms[3][axis]);
  }
#pragma unroll
  for (float& sum : sums) sum = cuda::lane_sum(sum, kVoxelLanes);

  // The first three lanes take an axis each.
  const unsigned axis_index = min(member, 2U);
  const Axis& axis = axis_index == 0 ? p.x : axis_index == 1 ? p.y : p.z;
  const int cell = kept > 0 ? cell_along(axis, point_at(0)[axis_index]) : 0;
  const float mean = (axis_index == 0   ? sums[0]
                      : axis_index == 1 ? sums[1]
                                        : sums[2]) /
                     static_cast<float>(max(kept, 1U));
  const float centre = centre_along(axis, cell);
  float origins[6];
#pragma unroll
  for (int i = 0; i < 6; ++i) origins[i] = __shfl_sync(kAllLanes, i < 3 ? mean : centre, i % 3, kVoxelLanes);

  const std::int64_t row = std::int64_t{cloud} * p.max_voxels + voxel;
  if (kept > 0 && member < 3) p.coords[row * 4 + 3 - member] = cell;
  if (kept > 0 && member == 0 && p.points_per_voxel != nullptr) p.points_per_voxel[row] = kept;

  const auto write_point = [&](unsigned i, float* values) {
    const float* point = point_at(i);
    const float xyz[] = {point[0], point[1], point[2]};
#pragma unroll 1
    for (unsigned channel = 3; channel < min(channels, features); ++channel) values[channel] = point[channel];
#pragma unroll
    for (unsigned j = 0; j < 3; ++j) {
      if (j < features) values[j] = xyz[j];
    }
#pragma unroll
    for (unsigned j = 0; j < 6; ++j) {
      if (channels + j < features) (values + channels)[j] = xyz[j % 3] - origins[j];
    }
  };
  if (!job.staged) {
#pragma unroll 1
    for (unsigned i = member; i < kept; i += kVoxelLanes)
      write_point(i, job.row(cloud, voxel) + i * features);
    return;
  }
  // Through shared memory, so that the stores are whole vectors.
  const unsigned most = cuda::warp_max(kept);
  const unsigned vectors = written_values(job, kept) / 4;
  auto* target = reinterpret_cast<float4*>(job.row(cloud, voxel));
#pragma unroll 1
  for (unsigned first = 0; first < most; first += kVoxelLanes) {
    if (first + member < kept) write_point(first + member, stage + member * features);
    __syncwarp();
    const unsigned done = first / 4 * features;
#pragma unroll 1
    for (unsigned i = member; i < 2 * features && done + i < vectors; i += kVoxelLanes) {
      const float4 four = reinterpret_cast<const float4*>(stage)[i];
      const int live = kept * features - 4 * (done + i);
      __stcs(target + done + i, make_float4(live > 0 ? four.x : 0, live > 1 ? four.y : 0,
                                            live > 2 ? four.z : 0, live > 3 ? four.w : 0));
    }
    __syncwarp();
  }
}

/// The shared memory of a block that takes crowds.
struct alignas(16) CrowdRoom {
  std::byte sorting[kCrowdSortBytes];
  alignas(16) float stage[kVoxelLanes * kMaxStagedFeatures];
  unsigned sorted[kCrowdStep];
};

template <bool kSelecting>
__device__ void write_crowd(const Job& job, unsigned cloud, Crowd crowd) {
  CrowdRoom& room = *reinterpret_cast<CrowdRoom*>(cuda::shared_memory());
  const std::int64_t start = std::int64_t{cloud} * job.p.capacity + crowd.members.start;
  const unsigned kept = min(crowd.members.size, job.p.max_points);
  unsigned* sorted =
      kept <= kCrowdStep ? room.sorted : reinterpret_cast<unsigned*>(job.scratch.entries) + start;
  const unsigned* members = job.scratch.members + start;
  if constexpr (kSelecting) {
    sort_by_selecting(members, crowd.members.size, kept, sorted);
  } else {
    sort_by_marking(members, crowd.members.size, crowd.lowest, kept, sorted);
  }
  if (cuda::warp_index() == 0)
    write_voxels(job, cloud, crowd.voxel, sorted, threadIdx.x < kVoxelLanes ? kept : 0, room.stage);
}

template <bool kSelecting>
__global__ __launch_bounds__(kThreads, kResidentBlocks) void fill_rows(const __grid_constant__ Job job,
                                                                       cuda::Divisor blocks_per_cloud) {
  const Scratch& scratch = job.scratch;
  const auto [cloud, block] = blocks_per_cloud.divide(blockIdx.x);
  const Tally& tally = scratch.tallies[cloud];
  // The kernel before last made the first two counts.
  const auto [begun, crowded] =
      cuda::load_once([&] { return load_fresh(reinterpret_cast<const uint2*>(&tally)); });
  const unsigned count = min(begun, scratch.voxel_room);
  const unsigned crowd_blocks = min(crowded, blocks_per_cloud.narrow() / 2);
  if (block < crowd_blocks) {
    cuda::await_previous_kernel();
    const unsigned crowds = tally.crowds;
    for (unsigned i = block; i < scratch.crowd_room; i += crowd_blocks) {
      const Crowd crowd = scratch.crowds[std::int64_t{cloud} * scratch.crowd_room + i];
      if (i >= crowds) break;
      write_crowd<kSelecting>(job, cloud, crowd);
    }
    return;
  }

  const unsigned part = block - crowd_blocks;
  const unsigned parts = blocks_per_cloud.narrow() - crowd_blocks;
  const cuda::ZeroWriter zeros(job.background_zeros);
  job.zero_rows(zeros, cloud, count, job.late_rows, part, parts);
  cuda::await_previous_kernel();

  Lists& lists = reinterpret_cast<Lists*>(cuda::shared_memory())[cuda::warp_index()];
  const Members* voxels = scratch.voxels + std::int64_t{cloud} * scratch.voxel_room;
  const unsigned* members = scratch.members + std::int64_t{cloud} * job.p.capacity;
  // Neighbouring voxels are alike in size, so a warp takes them from far apart.
  const unsigned quarter = ceil_div(count, kWarpVoxels);
  const unsigned group = cuda::lane_index() / kVoxelLanes;
#pragma unroll 1
  for (unsigned first = cuda::warp_index() * parts + part; first < quarter;
       first += parts * (kThreads / kWarp)) {
    const unsigned voxel = first + group * quarter;
    Members own = voxel < count ? voxels[voxel] : Members{};
    const unsigned live = written_values(job, min(own.size, job.p.max_points));
    if (own.size > kCrowd) own.size = 0;
    sort_members(members, own, lists);
    write_voxels(job, cloud, voxel, lists.sorted[group], min(own.size, job.p.max_points),
                 reinterpret_cast<float*>(lists.unsorted[group]));
    if (voxel < min(count, job.late_rows)) {
      zeros.write(job.row(cloud, voxel) + live, job.row_values() - live, threadIdx.x % kVoxelLanes,
                  kVoxelLanes);
    }
    __syncwarp();
  }
}

}  // namespace

void write_rows(const Job& job, bool select_crowds, const cuda::Launcher& launch) {
  const Problem& p = job.p;
  // One cloud's blocks run at once: one that had to wait for room would double the time. Up to half take
  // crowds.
  const std::int64_t row_blocks = ceil_div(p.max_voxels, kBlockVoxels);
  const auto crowd_blocks = std::min<std::int64_t>(
      {job.scratch.voxel_room, job.scratch.crowd_room, launch.multiprocessors() / p.batch});
  const auto blocks = std::min<std::int64_t>(row_blocks + std::max<std::int64_t>(2 * crowd_blocks, 1),
                                             kResidentBlocks * launch.multiprocessors());
  constexpr std::size_t kSharedBytes = std::max(sizeof(CrowdRoom), kThreads / kWarp * sizeof(Lists));
  // Marking is quicker while a cloud has few windows.
  launch(
      select_crowds || p.capacity > static_cast<int>(4 * kWindowPoints) ? fill_rows<true> : fill_rows<false>,
      {p.batch * blocks, kThreads, kSharedBytes}, job, cuda::Divisor(blocks));
}

}  // namespace perceptops::voxelize
