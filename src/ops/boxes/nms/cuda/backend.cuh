#pragma once

#include "ops/boxes/nms/cuda/candidates.cuh"
#include "ops/boxes/nms/cuda/pairs.cuh"
#include "ops/boxes/nms/cuda/suppression.cuh"
#include "ops/boxes/nms/cuda/usual.cuh"

namespace perceptops::nms {

/// Padding more rows than this would outlast the listing of a small image.
inline constexpr int kMostPaddedEarly = 1024;

/// One block an image. It sorts the best candidates that fit its shared memory, takes them a window at a
/// time, and fetches the next ones only if K is not reached.
template <class Geometry, bool kGeneral>
__device__ __forceinline__ void suppress_image(const Task<Geometry>& task, const CudaPlan& plan) {
  const Problem& p = task.p;

  // The kernel that lists the candidates has awaited all before it, and leaves the outputs alone. So they are
  // padded while it runs.
  const bool padded = plan.lists.segments > 0 && p.rules.max_output_boxes <= kMostPaddedEarly;
  if (padded) write_padding(p, blockIdx.x, 0, threadIdx.x, blockDim.x);
  const auto [lowest_score, iou] = await_thresholds(p, plan);
  const ScoreRanks scores(p, plan, p.scores.dtype, blockIdx.x, lowest_score);
  cuda::await_previous_kernel();
  const CandidateRanks candidates(scores, plan.lists, blockIdx.x);
  cuda::BlockSelect best(cuda::shared_memory());
  Suppression<Geometry, kGeneral> suppression(
      task, plan, iou, cuda::shared_memory() + cuda::BlockSelect::shared_bytes(blockDim.x));
  const bool sorted = kGeneral && plan.sorted.size > 0;

  unsigned allowed = p.rules.max_candidates > 0 ? p.rules.max_candidates : scores.size();
  Rank ceiling = scores.highest();
  for (bool more = scores.size() > 0; more && !suppression.done();) {
    unsigned taken = 0;
    if (sorted) {
      taken = min(plan.sorted.of(blockIdx.x)[0], allowed);
      more = false;
    } else {
      Rank floor = candidates.likely_floor(best, ceiling);
      const unsigned count = candidates.fetch(best, floor, ceiling);
      if (count == 0) break;
      taken = min(count, allowed);
      allowed -= taken;
      more = allowed > 0 && floor > scores.lowest();
      ceiling = floor - 1;
      best.sort(count, taken);
    }
    for (unsigned first = 0; first < taken && !suppression.done(); first += blockDim.x) {
      const unsigned i = min(first + threadIdx.x, taken - 1);
      suppression.take_window(first + threadIdx.x < taken,
                              sorted ? plan.sorted.of(blockIdx.x)[1 + i] : position_of(best[i]),
                              !more && first + blockDim.x >= taken);
    }
  }
  suppression.finish(padded);
}

template <class Geometry, bool kGeneral, int kMostThreads, DType kUsualType = DType::kNone>
__global__ __launch_bounds__(kMostThreads) void suppress_images(const __grid_constant__ Task<Geometry> task,
                                                                const __grid_constant__ CudaPlan plan) {
  if constexpr (kUsualType == DType::kNone) {
    suppress_image<Geometry, kGeneral>(task, plan);
  } else {
    suppress_image<Geometry, kGeneral>(as_usual<kUsualType>(task), plan);
  }
}

template <class Geometry, int kMostThreads>
auto kernel_that_is_not_general([[maybe_unused]] const Task<Geometry>& task) {
  if constexpr (std::is_same_v<Geometry, Upright>) {
    const DType usual = usual_type(task);
    if (usual == DType::kFloat32) return suppress_images<Geometry, false, kMostThreads, DType::kFloat32>;
    if (usual == DType::kFloat16) return suppress_images<Geometry, false, kMostThreads, DType::kFloat16>;
  }
  return suppress_images<Geometry, false, kMostThreads>;
}

template <class Geometry>
std::size_t suppress_shared_bytes(int threads) {
  return cuda::BlockSelect::shared_bytes(threads) + window_bytes<Geometry>(threads);
}

template <class Geometry>
void run_on_cuda(const Task<Geometry>& task, const Call& call) {
  constexpr int kLargest = Geometry::kLargestBlock;
  constexpr int kRoomy = cuda::kMaxThreads / 2;  // such a block has the registers to spill nothing
  const Problem& p = task.p;
  const cuda::Launcher launch(call);
  if (pairs::try_to_run(task, call, launch)) return;
  const CudaPlan plan = prepare_candidates(p, call, launch);
  const int threads = suppress_threads(p, launch, kLargest, suppress_shared_bytes<Geometry>);
  const bool general = !p.rules.greedy || plan.class_counts.size > 0 || plan.cell_entries.size > 0;
  const bool roomy = threads <= kRoomy && p.batch * threads <= launch.multiprocessors() * kRoomy;
  launch(general ? suppress_images<Geometry, true, kLargest>
         : roomy ? kernel_that_is_not_general<Geometry, kRoomy>(task)
                 : kernel_that_is_not_general<Geometry, kLargest>(task),
         {p.batch, threads, suppress_shared_bytes<Geometry>(threads)}, task, plan);
}

template <class Geometry>
constexpr Backend<Task<Geometry>> cuda_backend() noexcept {
  return {kCudaKernels, [](const Task<Geometry>& task) { return cuda_workspace_size(task.p); },
          run_on_cuda<Geometry>,
          [](const Task<Geometry>& task) {
            return std::max(preferred_cuda_workspace_size(task.p),
                            size_of_scratch<pairs::Scratch<Geometry>>(task.p));
          }};
}

}  // namespace perceptops::nms
