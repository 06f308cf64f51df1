// The one pass over the scores that the whole GPU makes, for images too large for one block to read quickly.

#include "ops/boxes/nms/cuda/scores.cuh"

namespace perceptops::nms {
namespace {

constexpr int kMaxThreads = 512;

/// Eight of these fit a multiprocessor's registers, as three of the largest do, so all blocks run at once.
constexpr int kSmallBlock = 192;
#if __CUDA_ARCH__ == 750
constexpr int kResidentThreads = 1024;  // all that Turing has
#else
constexpr int kResidentThreads = 8 * kSmallBlock;
#endif

/// The segment of the calling block, which counts its entries in shared memory.
class Segment {
 public:
  __device__ Segment(const Lists& lists, unsigned& found) : lists_(lists), found_(found) {
    image = blockIdx.x >> (__ffs(lists.segments) - 1);
    index = blockIdx.x & (lists.segments - 1);
    if (threadIdx.x == 0) found = 0;
  }

  __device__ void add(Rank rank) const {
    const unsigned place = atomicAdd(&found_, 1) + 1;
    if (place < lists_.segment_size) lists_.segment(image, index)[place] = rank;
  }

  __device__ void close() const {
    cuda::await_previous_kernel();  // a block that had no scores to read has not waited yet
    __syncthreads();
    if (threadIdx.x == 0) lists_.segment(image, index)[0] = found_;
  }

  unsigned image;
  unsigned index;

 private:
  const Lists& lists_;
  unsigned& found_;
};

template <DType kType, bool kDense>
__global__ __launch_bounds__(kMaxThreads, kResidentThreads / kMaxThreads) void list_all_classes(
    const __grid_constant__ Problem p, const __grid_constant__ CudaPlan plan) {
  __shared__ unsigned found;
  const Segment segment(plan.lists, found);
  __syncthreads();
  const ScoreRanks scores(p, plan, kType, segment.image, await_thresholds(p, plan).score);

  // Segments take turns by the warp, so that a cluster of candidates spreads over all of them.
  const unsigned segments = plan.lists.segments;
  const unsigned thread = (cuda::warp_index() * segments + segment.index) * cuda::kWarp + cuda::lane_index();
  scores.for_each</*kAwaits=*/true, kDense>(0, scores.anchors(), scores.lowest(), thread,
                                            segments * blockDim.x, [&](Rank rank) {
                                              if (rank >= scores.lowest() && rank <= scores.highest())
                                                segment.add(rank);
                                            });
  segment.close();
}

/// A segment is a range of anchors. Only the scores that reach the threshold compete for theirs.
template <DType kType>
__global__ __launch_bounds__(kMaxThreads, kResidentThreads / kMaxThreads) void list_best_classes(
    const __grid_constant__ Problem p, const __grid_constant__ CudaPlan plan) {
  __shared__ unsigned found;
  __shared__ unsigned long long best[Lists::kTile];
  const Segment segment(plan.lists, found);
  const unsigned share = plan.lists.segment_size - 1;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < min(share, Lists::kTile); i += blockDim.x) best[i] = 0;
  const ScoreRanks scores(p, plan, kType, segment.image, await_thresholds(p, plan).score);

  const unsigned end = min((segment.index + 1) * share, scores.anchors());
#pragma unroll 1
  for (unsigned first = segment.index * share; first < end; first += Lists::kTile) {
    const unsigned count = min(end - first, Lists::kTile);
    __syncthreads();
    scores.for_each</*kAwaits=*/true>(first, count, scores.lowest(), threadIdx.x, blockDim.x, [&](Rank rank) {
      if (rank < scores.lowest() || rank > scores.highest()) return;
      atomicMax(&best[plan.classes.divide(position_of(rank)).quotient - first], rank);
    });
    __syncthreads();
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
      if (best[i] != 0) segment.add(best[i]);
      best[i] = 0;
    }
  }
  segment.close();
}

template <DType kType>
auto kernel_for(const Problem& p, const CudaPlan& plan) {
  if (picks_best_class(p)) return list_best_classes<kType>;
  return plan.lines.layout == Layout::kDense ? list_all_classes<kType, true> : list_all_classes<kType, false>;
}

}  // namespace

void list_candidates(const Problem& p, const CudaPlan& plan, const cuda::Launcher& launch) {
  const std::int64_t blocks = p.batch * plan.lists.segments;
  const int threads = blocks <= 2 * launch.multiprocessors() ? kMaxThreads : kSmallBlock;
  launch(p.scores.dtype == DType::kFloat32   ? kernel_for<DType::kFloat32>(p, plan)
         : p.scores.dtype == DType::kFloat16 ? kernel_for<DType::kFloat16>(p, plan)
                                             : kernel_for<DType::kBFloat16>(p, plan),
         {blocks, threads}, p, plan);
}

}  // namespace perceptops::nms
