#include "ops/points/voxelize/cuda_job.cuh"

namespace perceptops::voxelize {
namespace {

using cuda::kAllLanes;

constexpr int kThreads = kTilePoints;
constexpr unsigned kNoSlot = ~0U;
constexpr std::uint64_t kNoCell = ~std::uint64_t{0};

/// How a kernel's blocks share a cloud: the first take a tile of points each, and all write zeros.
struct Stage {
  cuda::Divisor blocks_per_cloud;
  unsigned first_zero_row;
  unsigned end_zero_row;
};

/// A block's run of one cloud's points, and that cloud's part of the scratch.
struct Tile {
  unsigned cloud;
  unsigned index;
  unsigned first;
  unsigned end;  ///< Of the cloud's points.
  std::int64_t points_before;
  Slot* table;
  cuda::ZeroWriter zeros;

  __device__ Tile(const Job& job, const Stage& stage) : zeros(job.background_zeros) {
    const auto [quotient, remainder] = stage.blocks_per_cloud.divide(blockIdx.x);
    cloud = quotient;
    index = remainder;
    first = index * kTilePoints;
    points_before = std::int64_t{cloud} * job.p.capacity;
    table = job.scratch.table + std::int64_t{cloud} * job.scratch.table_size;
    end = cuda::load_once([&] { return points_in(job.p, cloud); });
  }

  __device__ void write_zeros_and_await(const Job& job, const Stage& stage) const {
    job.zero_rows(zeros, cloud, stage.first_zero_row, stage.end_zero_row, index,
                  stage.blocks_per_cloud.narrow());
    cuda::await_previous_kernel();
  }

  [[nodiscard]] __device__ unsigned* counts(const Job& job) const {
    return job.scratch.tile_counts + std::int64_t{cloud} * job.scratch.tiles;
  }
};

__device__ std::uint64_t cell_number(const Problem& p, float3 point) {
  const int x = cell_along(p.x, point.x);
  const int y = cell_along(p.y, point.y);
  const int z = cell_along(p.z, point.z);
  return (x | y | z) < 0 ? kNoCell : (std::uint64_t(z) * p.y.cells + y) * p.x.cells + x;
}

__device__ float3 position(const Job& job, const Tile& tile, unsigned number) {
  const float* point =
      job.points_of(tile.cloud) + std::uint64_t{number} * static_cast<unsigned>(job.p.channels);
  if (job.p.channels % 4 == 0 && cuda::is_aligned(job.p.points)) {
    const float4 four = load_fresh(reinterpret_cast<const float4*>(point));
    return {four.x, four.y, four.z};
  }
  return {load_fresh(point), load_fresh(point + 1), load_fresh(point + 2)};
}

/// Linear probing. A slot stores no key: any point that it names tells its cell.
__device__ unsigned claim_slot(const Job& job, const Tile& tile, std::uint64_t cell, unsigned point) {
  const unsigned size = job.scratch.table_size;
  const std::uint64_t mixed = cell * 0x9E3779B97F4A7C15U;
  unsigned slot = __umulhi((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93U >> 32, size);
  while (true) {
    const unsigned holder = atomicCAS(&tile.table[slot].inverted_first, 0, ~point);
    if (holder == 0 || cell_number(job.p, position(job, tile, ~holder)) == cell) return slot;
    slot = slot + 1 == size ? 0 : slot + 1;
  }
}

__global__ __launch_bounds__(kThreads) void clear_tables(const __grid_constant__ Job job) {
  cuda::await_previous_kernel();
  const Problem& p = job.p;
  const std::int64_t thread = cuda::grid_thread();
  const std::int64_t threads = cuda::grid_threads();
  cuda::fill_zero(job.scratch.table, p.batch * job.scratch.table_size, thread, threads);
  cuda::fill_zero(job.scratch.tallies, p.batch, thread, threads);
  if (p.coords != nullptr) cuda::fill_zero(p.coords, p.batch * p.max_voxels * 4, thread, threads);
  if (p.points_per_voxel != nullptr)
    cuda::fill_zero(p.points_per_voxel, p.batch * p.max_voxels, thread, threads);
}

/// Neighbouring points often share a cell, so one lane speaks for all of a warp's points in it.
template <bool kHashed>
__global__ __launch_bounds__(kThreads) void enter_points(const __grid_constant__ Job job, Stage stage) {
  using Cell = std::conditional_t<kHashed, std::uint64_t, unsigned>;

  const Tile tile(job, stage);
  if (tile.first >= tile.end) return tile.write_zeros_and_await(job, stage);
  const unsigned point = tile.first + threadIdx.x;
  const auto cell =
      static_cast<Cell>(point < tile.end ? cell_number(job.p, position(job, tile, point)) : kNoCell);
  const unsigned peers = __match_any_sync(kAllLanes, cell);
  tile.write_zeros_and_await(job, stage);

  const unsigned earlier_peers = cuda::bits_below(peers, cuda::lane_index());
  unsigned slot = kNoSlot;
  unsigned arrival = 0;
  if (cell != static_cast<Cell>(kNoCell) && earlier_peers == 0) {
    slot = kHashed ? claim_slot(job, tile, cell, point) : static_cast<unsigned>(cell);
    arrival = atomicAdd(&tile.table[slot].size_or_start, __popc(peers));
    atomicMax(&tile.table[slot].inverted_first, ~point);
  }
  const int speaker = __ffs(peers) - 1;
  const Entry entry{__shfl_sync(kAllLanes, slot, speaker),
                    __shfl_sync(kAllLanes, arrival, speaker) + earlier_peers};
  if (point < tile.end) job.scratch.entries[tile.points_before + point] = entry;
}

/// Lists, in order, the voxels that begin in the tile, and gives each room for its members.
__global__ __launch_bounds__(kThreads) void find_voxels(const __grid_constant__ Job job, Stage stage) {
  __shared__ unsigned voxel_totals[cuda::kWarp];
  __shared__ unsigned member_totals[cuda::kWarp];
  __shared__ unsigned tile_start;
  const Scratch& scratch = job.scratch;

  const Tile tile(job, stage);
  tile.write_zeros_and_await(job, stage);
  if (tile.first >= tile.end) return;

  const unsigned point = tile.first + threadIdx.x;
  const unsigned slot = point < tile.end ? scratch.entries[tile.points_before + point].slot : kNoSlot;
  const Slot cell = slot != kNoSlot ? tile.table[slot] : Slot{};
  const bool begins = cell.inverted_first == ~point;
  const cuda::Team block{kThreads};
  const cuda::Prefix members = block.prefix(begins ? cell.size_or_start : 0, member_totals);
  Tally& tally = scratch.tallies[tile.cloud];
  const unsigned start = threadIdx.x == 0 && members.total > 0 ? atomicAdd(&tally.members, members.total) : 0;
  const unsigned beginners = __ballot_sync(kAllLanes, begins);
  const cuda::Prefix voxels = block.warps_prefix(__popc(beginners), voxel_totals);
  if (threadIdx.x == 0) {
    tile.counts(job)[tile.index] = voxels.total;
    atomicAdd(&tally.voxels, voxels.total);
    tile_start = start;
  }
  __syncthreads();
  if (!begins) return;
  const Members voxel{tile_start + members.before, cell.size_or_start};
  tile.table[slot].size_or_start = voxel.start;
  scratch.tile_voxels[tile.points_before + tile.first + voxels.before +
                      cuda::bits_below(beginners, cuda::lane_index())] = voxel;
  if (voxel.size > kCrowd) atomicAdd(&tally.crowded_cells, 1);
}

/// Puts each point among its voxel's members, and each of the tile's voxels in its final place.
__global__ __launch_bounds__(kThreads) void number_voxels(const __grid_constant__ Job job, Stage stage) {
  __shared__ unsigned totals[cuda::kWarp];
  const Scratch& scratch = job.scratch;

  const Tile tile(job, stage);
  const unsigned point = tile.first + threadIdx.x;
  const auto* entry = reinterpret_cast<const uint2*>(scratch.entries + tile.points_before + point);
  const auto [slot, arrival] = point < tile.end ? load_fresh(entry) : uint2{kNoSlot, 0};
  tile.write_zeros_and_await(job, stage);
  Tally& tally = scratch.tallies[tile.cloud];
  if (tile.index + 1 == stage.blocks_per_cloud.narrow() && threadIdx.x == 0) {
    job.p.count[tile.cloud] = min(tally.voxels, scratch.voxel_room);
  }
  if (tile.first >= tile.end) return;

  // Everything is loaded before anything is needed. Past the tile's last voxel that is junk, and unused.
  const Members voxel = point < tile.end ? scratch.tile_voxels[tile.points_before + point] : Members{};
  const unsigned own = tile.counts(job)[tile.index];
  const unsigned start = slot != kNoSlot ? tile.table[slot].size_or_start : 0;
  const unsigned number = cuda::Team{kThreads}.sum(tile.counts(job), tile.index, totals) + threadIdx.x;

  if (slot != kNoSlot) scratch.members[tile.points_before + start + arrival] = point;
  if (threadIdx.x >= own || number >= scratch.voxel_room) return;
  scratch.voxels[std::int64_t{tile.cloud} * scratch.voxel_room + number] = voxel;
  if (voxel.size <= kCrowd) return;
  scratch.crowds[std::int64_t{tile.cloud} * scratch.crowd_room + atomicAdd(&tally.crowds, 1)] = {
      voxel, number, tile.first};
}

}  // namespace

void group_points(const Job& job, const cuda::Launcher& launch) {
  const Problem& p = job.p;
  launch(clear_tables, {launch.multiprocessors(), kThreads}, job);

  // The last rows go first: the first are then still in the cache when their features come.
  const std::int64_t blocks =
      std::max<std::int64_t>(job.scratch.tiles, 2 * launch.multiprocessors() / p.batch);

  unsigned end = p.max_voxels;
  unsigned stages_left = 3;
  for (const auto kernel :
       {job.hashed ? enter_points<true> : enter_points<false>, find_voxels, number_voxels}) {
    const unsigned first = end - (end - job.late_rows) / stages_left--;
    launch(kernel, {p.batch * blocks, kThreads}, job, Stage{cuda::Divisor(blocks), first, end});
    end = first;
  }
}

}  // namespace perceptops::voxelize
