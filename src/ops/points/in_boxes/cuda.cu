// A thread takes one point. Its block makes the boxes ready in shared memory, one for each thread at a time.
// The point meets 32 hulls in a row, and then the few boxes among them that may hold it.

#include "cuda/collectives.cuh"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "ops/points/in_boxes/rules.h"

namespace perceptops::points_in_boxes {
namespace {

using cuda::kWarp;

constexpr int kThreads = 256;

/// Writes a thread's 32 flags, for the boxes from `box` on. Either way a warp writes neighbouring cells.
template <Result kResult>
__device__ void write_flags(const Problem& p, std::int64_t cloud, std::int64_t point, std::int64_t box,
                            unsigned flags) {
  const std::int64_t points = p.points.count;
  const std::int64_t boxes = p.boxes.count;
  if constexpr (kResult == Result::kByBox) {
    std::int32_t* cell = p.output + (cloud * boxes + box) * points + point;
    const int count = point < points ? min(boxes - box, std::int64_t{kWarp}) : 0;
    for (int i = 0; i < count; ++i, cell += points) *cell = flags >> i & 1;
  } else {
    const int lane = cuda::lane_index();
    std::int32_t* cell = p.output + (cloud * points + point - lane) * boxes + box + lane;
    const int count = box + lane < boxes ? min(points - (point - lane), std::int64_t{kWarp}) : 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i, cell += boxes) {
      const unsigned theirs = __shfl_sync(cuda::kAllLanes, flags, i);
      if (i < count) *cell = theirs >> lane & 1;
    }
  }
}

template <Result kResult>
__global__ __launch_bounds__(kThreads) void test_points(const __grid_constant__ Problem p,
                                                        cuda::Divisor blocks_per_cloud) {
  __shared__ Hull hulls[kThreads];
  __shared__ Solid solids[kThreads];
  const auto [cloud, block] = blocks_per_cloud.divide(blockIdx.x);
  const std::int64_t point = std::int64_t{block} * kThreads + threadIdx.x;
  cuda::await_previous_kernel();
  const Point exact = load_point(p, cloud, min(point, p.points.count - 1));

  std::int32_t found = -1;
  for (std::int64_t first = 0; first < p.boxes.count; first += kThreads) {
    const int count = min(p.boxes.count - first, std::int64_t{kThreads});
    if (first > 0) __syncthreads();
    hulls[threadIdx.x] =
        threadIdx.x < count ? load_box(p, cloud, first + threadIdx.x, solids[threadIdx.x]) : empty_hull();
    __syncthreads();
    const auto x = static_cast<float>(exact.x);
    const auto y = static_cast<float>(exact.y);
    for (int group = 0; group < count && found < 0; group += kWarp) {
      unsigned near = 0;
#pragma unroll
      for (int i = 0; i < kWarp; ++i) {
        const Hull hull = hulls[group + i];
        if ((x >= hull.x1) & (x <= hull.x2) & (y >= hull.y1) & (y <= hull.y2)) near |= 1U << i;
      }
      unsigned flags = 0;
      while (near != 0) {
        const unsigned i = cuda::take_highest_bit(near);
        if (solids[group + i].holds(exact)) flags |= 1U << i;
      }
      if constexpr (kResult == Result::kFirst) {
        if (flags != 0) found = first + group + __ffs(flags) - 1;
      } else {
        write_flags<kResult>(p, cloud, point, first + group, flags);
      }
    }
  }
  if (kResult == Result::kFirst && point < p.points.count) p.output[cloud * p.points.count + point] = found;
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  const std::int64_t blocks = ceil_div(p.points.count, kThreads);
  launch(p.op.result == Result::kFirst   ? test_points<Result::kFirst>
         : p.op.result == Result::kByBox ? test_points<Result::kByBox>
                                         : test_points<Result::kByPoint>,
         {p.batch * blocks, kThreads}, p, cuda::Divisor(blocks));
}

}  // namespace

const Backend<Problem> kCudaBackend{{}, nullptr, run};

}  // namespace perceptops::points_in_boxes
