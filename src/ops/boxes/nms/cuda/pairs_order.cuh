#pragma once

#include "ops/boxes/nms/cuda/pairs_scratch.cuh"

// Puts the candidates in order for the all-pairs kernel, and makes their boxes ready.
namespace perceptops::nms::pairs {

inline constexpr int kOrderThreads = 512;

__device__ inline Candidate candidate_at(const Problem& p, int image, int position) {
  return {image, position / p.class_count, position % p.class_count};
}

template <class Geometry>
__device__ void enter(const Task<Geometry>& task, const Scratch<Geometry>& scratch, float iou, int image,
                      int position, int place) {
  const Candidate candidate = candidate_at(task.p, image, position);
  scratch.rivals.of(image)[place] =
      rival_of(task, read_box(task, candidate), label_of(task.p, candidate), iou);
  scratch.removed.of(image)[place] = false;
}

/// Each candidate finds its place by counting the better ones. A block takes 32 scores, one for each lane,
/// and its warps share the counting.
template <class Geometry>
__global__ __launch_bounds__(kOrderThreads) void order_by_counting(
    const __grid_constant__ Task<Geometry> task, Thresholds thresholds,
    const __grid_constant__ Scratch<Geometry> scratch) {
  using cuda::kWarp;
  __shared__ alignas(16) unsigned keys[kMostCounted];  // 0 for a score that is no candidate
  __shared__ unsigned places[kWarp];
  __shared__ unsigned totals[kWarp];
  const Problem& p = task.p;
  const int image = blockIdx.x / (scratch.room / kWarp);
  const int own = blockIdx.x % (scratch.room / kWarp) * kWarp + cuda::lane_index();
  if (threadIdx.x < kWarp) places[threadIdx.x] = 0;
  cuda::await_previous_kernel();

  const int used = anchors_of(p, image) * p.class_count;
  unsigned offered = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < scratch.room; i += kOrderThreads) {
    const Candidate candidate = candidate_at(p, image, i);
    const float score = i < used ? score_of(p, candidate) : 0;
    const bool reaches = score >= thresholds.score || (p.rules.nan_first && is_nan(score));
    const bool takes_part = i < used && reaches && !is_background(p, candidate);
    keys[i] = takes_part ? min(ordered_key(score), ~0U - 1) : 0;  // leaves room to add 1
    offered += takes_part;
  }
  offered = cuda::Team{kOrderThreads}.warps_prefix(cuda::warp_sum(offered), totals).total;
  if (own == 0 && threadIdx.x == 0) scratch.order.of(image)[0] = offered;

  const unsigned key = keys[own];
  unsigned better = 0;
#pragma unroll 4
  for (int i = 4 * cuda::warp_index(); i < scratch.room; i += 4 * (kOrderThreads / kWarp)) {
    const uint4 four = *reinterpret_cast<const uint4*>(keys + i);  // of equal keys the earlier is the better
    better += (four.x + (i < own) > key) + (four.y + (i + 1 < own) > key) + (four.z + (i + 2 < own) > key) +
              (four.w + (i + 3 < own) > key);
  }
  atomicAdd(&places[cuda::lane_index()], better);
  __syncthreads();
  if (threadIdx.x >= kWarp || key == 0) return;
  scratch.order.of(image)[1 + places[threadIdx.x]] = own;
  enter(task, scratch, thresholds.iou, image, own, places[threadIdx.x]);
}

template <class Geometry>
__global__ __launch_bounds__(kTile) void enter_sorted(const __grid_constant__ Task<Geometry> task, float iou,
                                                      const __grid_constant__ Scratch<Geometry> scratch) {
  const int image = blockIdx.x / (scratch.room / kTile);
  const int place = blockIdx.x % (scratch.room / kTile) * kTile + threadIdx.x;
  cuda::await_previous_kernel();
  if (place < scratch.count(image))
    enter(task, scratch, iou, image, scratch.order.of(image)[1 + place], place);
}

/// Up to `most_counted` scores are ordered in one launch, and more by sort.cu.
template <class Geometry>
void order_candidates(const Task<Geometry>& task, const Thresholds& thresholds,
                      const Scratch<Geometry>& scratch, int most_counted, const cuda::Launcher& launch) {
  const std::int64_t places = task.p.batch * scratch.room;
  if (scratch.room <= most_counted) {
    return launch(order_by_counting<Geometry>, {places / cuda::kWarp, kOrderThreads}, task, thresholds,
                  scratch);
  }
  sort_candidates_into(task.p, scratch.order, launch);
  launch(enter_sorted<Geometry>, {places / kTile, kTile}, task, thresholds.iou, scratch);
}

}  // namespace perceptops::nms::pairs
