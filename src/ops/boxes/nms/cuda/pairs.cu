// Suppression where every box is a candidate and K is no limit, as in torchvision. One block would then spend
// its time comparing boxes that crowd each other. So after the sort the whole GPU compares all pairs, a bit
// for each, and the one block only follows the bits. Past kMostBoxes the bits take too much room.

#include <algorithm>

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "ops/boxes/nms/cuda/plan.cuh"
#include "ops/boxes/nms/output.h"
#include "ops/boxes/nms/upright.h"

namespace perceptops::nms {
namespace {

using cuda::kAllLanes;
using cuda::kWarp;

/// Fewer are done sooner by one launch than by three.
constexpr int kLeastBoxes = 512;
constexpr int kMostBoxes = 1 << 16;

/// A tile pairs this many later boxes, a uint4 for each, with as many earlier ones.
constexpr int kTile = 128;
constexpr int kWindow = cuda::kMaxThreads;

/// The tiles on and below the diagonal, row after row.
__host__ __device__ constexpr int tile_start(int row, int column) {
  return (row * (row + 1) / 2 + column) * kTile;
}

__global__ __launch_bounds__(kTile) void compare_pairs(const __grid_constant__ Task<Upright> task, float iou,
                                                       const unsigned* order, int rows, uint4* removers) {
  __shared__ Box boxes[kTile];
  __shared__ std::int64_t labels[kTile];
  __shared__ float least_shared[kTile];
  cuda::await_previous_kernel();
  const int row = blockIdx.x / rows;
  const int column = blockIdx.x % rows;
  if (column > row) return;
  const auto rival_at = [&](int tile) {
    const int anchor = order[min(tile * kTile + static_cast<int>(threadIdx.x), task.p.anchor_count - 1)];
    const Candidate candidate{0, anchor, 0};
    return rival_of(task, read_box(task, candidate), label_of(task.p, candidate), iou);
  };
  const Rival<Upright> own = rival_at(row);
  const Rival<Upright> other = rival_at(column);
  boxes[threadIdx.x] = other.shape;
  labels[threadIdx.x] = other.label;
  least_shared[threadIdx.x] = task.geometry.reach(other.shape, iou).least_shared;
  const float own_least = task.geometry.reach(own.shape, iou).least_shared;
  __syncthreads();

  const int earlier = column == row ? threadIdx.x : kTile;
  auto* words = reinterpret_cast<unsigned*>(removers + tile_start(row, column) + threadIdx.x);
#pragma unroll 1
  for (int first = 0; first < kTile; first += kWarp) {
    unsigned near = 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i) {
      const Box box = boxes[first + i];
      const float width = fminf(box.x2, own.shape.x2) - fmaxf(box.x1, own.shape.x1);
      const float height = fminf(box.y2, own.shape.y2) - fmaxf(box.y1, own.shape.y1);
      if (width > 0 && !(width * height < own_least + least_shared[first + i])) near |= 1U << i;
    }
    unsigned word = 0;
    while (near != 0) {
      const int i = first + cuda::take_highest_bit(near);
      if (i < earlier && labels[i] == own.label && task.geometry.removes(boxes[i], own.shape, iou))
        word |= 1U << i % kWarp;
    }
    words[first / kWarp] = word;
  }
}

__device__ unsigned common_bits(const uint4& a, const uint4& b) {
  return (a.x & b.x) | (a.y & b.y) | (a.z & b.z) | (a.w & b.w);
}

/// A box goes as soon as one of its removers stays, and stays once all are gone. Within a warp that needs no
/// barrier, so each round settles at least one more warp of the window.
__global__ __launch_bounds__(kWindow) void follow_pairs(const __grid_constant__ Task<Upright> task,
                                                        const unsigned* order, const uint4* removers) {
  constexpr int kWindowTiles = kWindow / kTile;
  __shared__ uint4 kept[kMostBoxes / kTile];
  __shared__ uint4 open[kWindowTiles];
  __shared__ unsigned totals[kWarp];
  cuda::await_previous_kernel();
  const int count = task.p.anchor_count;
  const int warp = cuda::warp_index();
  unsigned found = 0;
  for (int first = 0; first < count; first += kWindow) {
    const int box = min(first + static_cast<int>(threadIdx.x), count - 1);
    const int first_tile = first / kTile;
    const uint4* own = removers + tile_start(box / kTile, 0) + box % kTile;
    const int anchor = order[box];
    unsigned hits = 0;
#pragma unroll kWindowTiles
    for (int tile = 0; tile < first_tile; ++tile) hits |= common_bits(own[tile * kTile], kept[tile]);

    // Those in the box's own warp are held apart from those in earlier warps.
    uint4 near[kWindowTiles];
    unsigned in_warp = 0;
#pragma unroll
    for (int tile = 0; tile < kWindowTiles; ++tile) {
      near[tile] = first_tile + tile <= box / kTile ? own[(first_tile + tile) * kTile] : uint4{};
      const auto part = [&](unsigned& word, int number) {
        in_warp |= 4 * tile + number == warp ? word : 0;
        word = 4 * tile + number == warp ? 0 : word;
      };
      part(near[tile].x, 0);
      part(near[tile].y, 1);
      part(near[tile].z, 2);
      part(near[tile].w, 3);
    }

    bool waits = first + threadIdx.x < count && hits == 0;
    unsigned staying = 0;
    unsigned waiting = __ballot_sync(kAllLanes, waits);
    while (true) {
      if (cuda::lane_index() == 0) {
        reinterpret_cast<unsigned*>(kept + first_tile)[warp] = staying;
        reinterpret_cast<unsigned*>(open)[warp] = waiting;
      }
      if (!__syncthreads_or(waits)) break;
      unsigned blocked = 0;
#pragma unroll
      for (int tile = 0; tile < kWindowTiles; ++tile) {
        if (waiting == 0 || 4 * tile >= warp) break;
        hits |= common_bits(near[tile], kept[first_tile + tile]);
        blocked |= common_bits(near[tile], open[tile]);
      }
      for (unsigned before = 0; waiting != before;) {
        before = waiting;
        waits = waits && (hits | (in_warp & staying)) == 0;
        const bool stays = waits && (blocked | (in_warp & waiting)) == 0;
        waits = waits && !stays;
        staying |= __ballot_sync(kAllLanes, stays);
        waiting = __ballot_sync(kAllLanes, waits);
      }
      __syncthreads();
    }

    const cuda::Prefix earlier = cuda::Team{}.warps_prefix(__popc(staying), totals);
    if ((staying >> cuda::lane_index() & 1) != 0) {
      static_cast<std::int64_t*>(
          task.p.out.indices)[found + earlier.before + cuda::bits_below(staying, cuda::lane_index())] =
          anchor;
    }
    found += earlier.total;
  }
  if (threadIdx.x == 0) write_count(task.p, 0, found);
  write_padding(task.p, 0, found, threadIdx.x, blockDim.x);
}

/// The general kernel's workspace comes first, and then the bits.
uint4* take_removers(const Problem& p, Workspace& workspace) {
  workspace.take<std::byte>(preferred_cuda_workspace_size(p));
  return workspace.take<uint4>(tile_start(ceil_div(std::min(p.anchor_count, kMostBoxes), kTile), 0));
}

std::size_t preferred_size(const Task<Upright>& task) {
  Workspace counter;
  take_removers(task.p, counter);
  return counter.size();
}

void run(const Task<Upright>& task, const Call& call) {
  const Problem& p = task.p;
  const std::string_view forced = call.choice.kernel;
  const bool suits = forced.empty() ? p.anchor_count > kLeastBoxes : forced == kSorted && p.anchor_count > 1;
  if (!suits || p.anchor_count > kMostBoxes || call.context.workspace_bytes < preferred_size(task)) {
    return kCudaBackend.run(task, call);
  }
  const cuda::Launcher launch(call);
  const CudaPlan plan = prepare_candidates(p, {call.context, {.kernel = kSorted}}, launch);
  Workspace workspace(call.context);
  uint4* removers = take_removers(p, workspace);
  const unsigned* order = plan.sorted.data + 1;
  const int rows = ceil_div(p.anchor_count, kTile);
  launch(compare_pairs, {rows * rows, kTile}, task, plan.from_attributes.iou, order, rows, removers);
  launch(follow_pairs, {1, kWindow}, task, order, removers);
}

}  // namespace

const Backend<Task<Upright>> kCudaPairsBackend{
    kCudaKernels, [](const Task<Upright>& task) { return cuda_workspace_size(task.p); }, run, preferred_size};

}  // namespace perceptops::nms
