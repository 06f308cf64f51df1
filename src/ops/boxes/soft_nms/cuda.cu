// One block takes an image. Each thread lowers the scores of its share of the boxes and offers the best, and
// one barrier settles which is taken next.

#include <algorithm>

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "cuda/launch.cuh"
#include "ops/boxes/soft_nms/decay.h"

namespace perceptops::soft_nms {
namespace {

using cuda::kWarp;

template <class T>
struct Offer {
  T score;
  std::int32_t box;  ///< -1 for none.

  __device__ void consider(const Offer& other) {
    const bool better = other.score > score || (other.score == score && other.box < box);
    if (other.box >= 0 && (box < 0 || better)) *this = other;
  }

  [[nodiscard]] __device__ Offer best_of_warp() const {
    Offer best = *this;
    for (int step = kWarp / 2; step > 0; step /= 2) {
      best.consider({__shfl_xor_sync(cuda::kAllLanes, best.score, step),
                     __shfl_xor_sync(cuda::kAllLanes, best.box, step)});
    }
    return best;
  }
};

template <class T>
__global__ __launch_bounds__(cuda::kMaxThreads) void suppress(const __grid_constant__ Problem problem,
                                                              void* all_scores) {
  __shared__ Offer<T> offers[2][kWarp];  // rounds take turns, which saves a second barrier
  const nms::Problem& p = problem.p;
  const Settings<T> settings(problem.op);
  const std::int64_t image = blockIdx.x;
  T* scores = static_cast<T*>(all_scores) + image * p.anchor_count;
  cuda::await_previous_kernel();

  Offer<T> best{0, -1};
  Corners<T> taken{};
  std::int32_t count = 0;
  for (;; ++count) {
    Offer<T> own{0, -1};
    for (std::int32_t box = threadIdx.x; box < p.anchor_count; box += blockDim.x) {
      T score = count == 0 ? load_score<T>(p, image, box) : scores[box];
      if (count > 0 && score >= settings.least_score) {
        const T iou = iou_of(taken, load_corners<T>(p, image, box), settings.offset);
        score *=
            settings.method == SoftNms::Method::kGaussian ? settings.gaussian(iou) : weight_of(settings, iou);
      }
      const bool stays = box != best.box && score >= settings.least_score;
      scores[box] = stays ? score : settings.gone;
      if (stays) own.consider({score, box});
    }
    own = own.best_of_warp();
    if (cuda::lane_index() == 0) offers[count % 2][cuda::warp_index()] = own;
    __syncthreads();
    best = (cuda::lane_index() < blockDim.x / kWarp ? offers[count % 2][cuda::lane_index()] : own)
               .best_of_warp();
    if (best.box < 0) break;
    taken = load_corners<T>(p, image, best.box);
    if (threadIdx.x == 0) write_taken(p, image, count, best.box, taken, best.score);
  }
  if (threadIdx.x == 0) nms::write_count(p, image, count);
  nms::write_padding(p, image, count, threadIdx.x, blockDim.x);
}

struct Scratch {
  Scratch(const Problem& problem, Workspace& workspace)
      : scores(workspace.take<double>(problem.p.batch * problem.p.anchor_count)) {}

  void* scores;
};

void run(const Problem& problem, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const int threads = std::clamp(ceil_div(problem.p.anchor_count, kWarp) * kWarp, kWarp, cuda::kMaxThreads);
  launch(problem.is_wide() ? suppress<double> : suppress<float>, {problem.p.batch, threads}, problem,
         Scratch(problem, workspace).scores);
}

}  // namespace

const Backend<Problem> kCudaBackend{{}, size_of_scratch<Scratch>, run};

}  // namespace perceptops::soft_nms
