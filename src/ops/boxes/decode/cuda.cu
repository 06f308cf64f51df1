// The first kernel marks the anchors that pass and counts them by the tile, while the second zeroes the
// output. The third numbers them from those counts, which keeps them in anchor order, and decodes them.

#include <algorithm>

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "cuda/vectors.cuh"
#include "ops/boxes/decode/rules.h"

namespace perceptops::decode_boxes {
namespace {

using cuda::kWarp;

constexpr int kThreads = 512;
constexpr int kZeroThreads = 192;  // more only delay the other kernels' loads
constexpr int kDecodeThreads = 128;
constexpr int kTileRows = kWarp * kWarp;  // a warp can hold a tile's marks

struct Scratch {
  unsigned tiles;    ///< A sample's.
  unsigned* marks;   ///< A bit for each anchor.
  unsigned* counts;  ///< One for each tile.

  Scratch(const Problem& p, Workspace& workspace)
      : tiles(std::max(ceil_div(p.rows, kTileRows), 1)),
        marks(workspace.take<unsigned>(p.batch * tiles * kWarp)),
        counts(workspace.take<unsigned>(p.batch * tiles)) {}
};

__global__ __launch_bounds__(kThreads) void mark_anchors(const __grid_constant__ Problem p, Scratch scratch,
                                                         cuda::Divisor tiles) {
  __shared__ unsigned totals[kWarp];
  cuda::await_previous_kernel();
  const auto [sample, tile] = tiles.divide(blockIdx.x);
  const int first = tile * kTileRows;
  const int rows = min(p.rows - first, kTileRows);

  bool passed[kTileRows / kThreads];
#pragma unroll
  for (int j = 0; j < kTileRows / kThreads; ++j) {
    const int row = j * kThreads + threadIdx.x;
    passed[j] = row < rows && passes(p, sample, first + row);
  }
  unsigned count = 0;
#pragma unroll
  for (int j = 0; j < kTileRows / kThreads; ++j) {
    const unsigned marks = __ballot_sync(cuda::kAllLanes, passed[j]);
    if (cuda::lane_index() == 0)
      scratch.marks[std::int64_t{blockIdx.x} * kWarp + (j * kThreads + threadIdx.x) / kWarp] = marks;
    count += __popc(marks);
  }
  count = cuda::Team{}.warps_prefix(count, totals).total;
  if (threadIdx.x == 0) scratch.counts[blockIdx.x] = count;
}

/// It starts only once mark_anchors has seen all work before the call end, and so can write at once. One warp
/// lets the next kernel start as soon as the marks are made.
__global__ __launch_bounds__(kZeroThreads) void zero_boxes(float* boxes, std::int64_t count) {
  if (cuda::warp_index() == 0) return cuda::await_previous_kernel();
  const std::int64_t writers = blockDim.x - kWarp;
  cuda::fill_zero(boxes, count, blockIdx.x * writers + threadIdx.x - kWarp, gridDim.x * writers);
}

/// Decodes while the zeros are still being written, and waits for them only to store.
__global__ __launch_bounds__(kDecodeThreads) void decode_marked(const __grid_constant__ Problem p,
                                                                Scratch scratch, cuda::Divisor tiles) {
  __shared__ unsigned totals[kWarp];
  __shared__ std::uint16_t marked[kTileRows];
  const auto [sample, tile] = tiles.divide(blockIdx.x);
  const unsigned marks = load_fresh(scratch.marks + std::int64_t{blockIdx.x} * kWarp + cuda::lane_index());
  const unsigned before = cuda::Team{}.sum(scratch.counts + (blockIdx.x - tile), tile, totals);
  const unsigned count = cuda::warp_sum(__popc(marks));
  if (threadIdx.x == 0 && tile + 1 == scratch.tiles) p.count[sample] = before + count;
  if (count == 0) return cuda::await_previous_kernel();

  float* boxes = p.boxes + std::int64_t{sample} * p.rows * kBoxValues;
#pragma unroll
  for (int first = 0; first < kWarp; first += kDecodeThreads / kWarp) {
    const int word = first + cuda::warp_index();
    const unsigned earlier = cuda::warp_sum(cuda::lane_index() < word ? __popc(marks) : 0);
    const unsigned bits = __shfl_sync(cuda::kAllLanes, marks, word);
    if ((bits >> cuda::lane_index() & 1) != 0)
      marked[earlier + cuda::bits_below(bits, cuda::lane_index())] = word * kWarp + cuda::lane_index();
  }
  __syncthreads();
  for (unsigned i = threadIdx.x; i < count; i += kDecodeThreads) {
    float box[kBoxValues];
    decode_row(p, sample, tile * kTileRows + marked[i], box);
    cuda::await_previous_kernel();
#pragma unroll
    for (int j = 0; j < kBoxValues; ++j) boxes[std::int64_t{before + i} * kBoxValues + j] = box[j];
  }
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const cuda::Grid grid{p.batch * scratch.tiles, kThreads};
  launch(mark_anchors, grid, p, scratch, cuda::Divisor(scratch.tiles));

  // Blocks may land on the same multiprocessor, so a large output takes several for each.
  const std::int64_t values = p.batch * p.rows * kBoxValues;
  const auto zero_blocks = std::clamp<std::int64_t>(values / (128 * kZeroThreads), launch.multiprocessors(),
                                                    8 * launch.multiprocessors());
  launch(zero_boxes, {zero_blocks, kZeroThreads}, p.boxes, values);
  launch(decode_marked, {grid.blocks, kDecodeThreads}, p, scratch, cuda::Divisor(scratch.tiles));
}

}  // namespace

const Backend<Problem> kCudaBackend{{}, size_of_scratch<Scratch, Problem>, run};

}  // namespace perceptops::decode_boxes
