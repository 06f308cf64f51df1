// A block takes a tile of the matrix, and a thread one column of it. Most pairs' hulls are apart, and their
// zeros are written at once. The others queue up, so that whole warps measure them.

#include "cuda/collectives.cuh"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "ops/boxes/iou/rules.h"

namespace perceptops::rotated {
namespace {

constexpr int kThreads = 256;
constexpr int kTileRows = 32;  // a bit for each in a word
constexpr int kResidentBlocks = 4;
constexpr int kGradientThreads = 64;  // a few thousand pairs then spread over the multiprocessors

template <bool kWide>
__global__ __launch_bounds__(kThreads, kResidentBlocks) void measure_tiles(const __grid_constant__ Problem p,
                                                                           cuda::Divisor tiles_across) {
  __shared__ Box boxes[kThreads + kTileRows];  // the columns', then the rows'
  __shared__ std::uint16_t queue[kTileRows * kThreads];
  __shared__ unsigned totals[cuda::kWarp];
  const Box* rows = boxes + kThreads;

  const auto [down, across] = tiles_across.divide(blockIdx.x);
  const std::int64_t first_row = std::int64_t{down} * kTileRows;
  const std::int64_t first_column = std::int64_t{across} * kThreads;
  cuda::await_previous_kernel();
#pragma unroll 1
  for (int i = threadIdx.x; i < kThreads + kTileRows; i += kThreads) {
    boxes[i] = (i < kThreads ? p.b : p.a)
                   .at<kWide>(i < kThreads ? first_column + i : first_row + i - kThreads, p.overlap);
  }
  __syncthreads();

  float* tile = p.output + first_row * p.b.count + first_column;
  const Box own = boxes[threadIdx.x];
  const int row_count =
      first_column + threadIdx.x < p.b.count ? min(p.a.count - first_row, std::int64_t{kTileRows}) : 0;
  unsigned near = 0;
  float* cell = tile + threadIdx.x;
#pragma unroll
  for (int row = 0; row < kTileRows; ++row, cell += p.b.count) {
    if (hulls_touch(rows[row], own)) near |= 1U << row;
    if (row < row_count) *cell = 0;
  }

  auto [place, total] = cuda::Team{kThreads}.prefix(__popc(near), totals);
  while (near != 0) queue[place++] = cuda::take_highest_bit(near) * kThreads + threadIdx.x;
  __syncthreads();
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < total; i += kThreads) {
    const unsigned row = queue[i] / kThreads;
    const unsigned column = queue[i] % kThreads;
    const float value =
        measure_pair<kWide>(p, rows[row], first_row + row, boxes[column], first_column + column);
    if (value != 0) tile[row * p.b.count + column] = value;
  }
}

__global__ __launch_bounds__(kThreads) void measure_pairs(const __grid_constant__ Problem p) {
  cuda::await_previous_kernel();
  const std::int64_t row = cuda::grid_thread();
  if (row >= p.a.count) return;
  const Box a = p.a.at(row, p.overlap);
  const Box b = p.b.at(row, p.overlap);
  p.output[row] = hulls_touch(a, b) ? measure_pair(p, a, row, b, row) : 0;
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  if (p.aligned) return launch(measure_pairs, {ceil_div(p.a.count, kThreads), kThreads}, p);
  const std::int64_t tiles_across = ceil_div(p.b.count, kThreads);
  launch(p.a.is_wide() || p.b.is_wide() ? measure_tiles<true> : measure_tiles<false>,
         {ceil_div(p.a.count, kTileRows) * tiles_across, kThreads}, p, cuda::Divisor(tiles_across));
}

__global__ __launch_bounds__(kGradientThreads) void differentiate_pairs(
    const __grid_constant__ GradientProblem p) {
  cuda::await_previous_kernel();
  if (const std::int64_t row = cuda::grid_thread(); row < p.a.count) write_gradients(p, row);
}

void run_gradient(const GradientProblem& p, const Call& call) {
  const cuda::Launcher launch(call);
  launch(differentiate_pairs, {ceil_div(p.a.count, kGradientThreads), kGradientThreads}, p);
}

}  // namespace

const Backend<Problem> kCudaBackend{{}, nullptr, run};
const Backend<GradientProblem> kCudaGradient{{}, nullptr, run_gradient};

}  // namespace perceptops::rotated
