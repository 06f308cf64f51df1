// A block takes a strip of columns of one box, and each thread follows one of them down through the tiles.
// That happens twice, to tally and to write, with the scans between: see runs.h.

#include <cub/block/block_scan.cuh>

#include "cuda/divisor.cuh"
#include "ops/pictures/masks/cuda_tile.cuh"
#include "ops/pictures/masks/cuda_windows.cuh"
#include "ops/pictures/masks/runs.h"

namespace perceptops::masks {
namespace {

constexpr int kStripColumns = 128;
constexpr int kScanThreads = 512;

/// Gives the changes of each column of a strip to what start(x) makes, and then calls finish(x, that).
template <class Start, class Finish>
__device__ void trace_strip(const Scene& scene, const Instance& instance, int strip, const Start& start,
                            const Finish& finish) {
  __shared__ Tile tile;
  const int left = instance.columns.begin + strip * kStripColumns;
  Range rest = instance.columns.within({left, left + kStripColumns});
  if (!rest.empty()) Tile::load_coefficients(scene, instance);
  while (!rest.empty()) {
    const Range columns = Tile::fitting(instance, rest, Tile::kMaxCellRows);
    const int x = columns.begin + static_cast<int>(threadIdx.x);
    const bool is_mine = x < columns.end;
    auto receiver = is_mine ? start(x) : decltype(start(x)){};
    bool set = false;
    for (Range below = instance.rows; !below.empty();) {
      const int end = instance.down.first_from(instance.down.cell(below.begin) + Tile::kMaxCellRows, below);
      tile.load(scene, instance, columns, {below.begin, end});
      if (is_mine) tile.trace(instance, x, set, receiver);
      below.begin = end;
    }
    if (set) receiver(instance.rows.end);
    if (is_mine) finish(x, receiver);
    rest.begin = columns.end;
  }
}

__global__ __launch_bounds__(kStripColumns) void tally(const __grid_constant__ Scene scene,
                                                       const RunsScratch scratch,
                                                       const cuda::Divisor strips) {
  const auto place = strips.divide(blockIdx.x);
  cuda::await_previous_kernel();
  const Instance instance = cuda::load_once([&] { return instance_of(scene, place.quotient); });
  Column* columns = scratch.columns + place.quotient * scratch.pitch;
  trace_strip(
      scene, instance, place.remainder, [&](int x) { return Tally(scene, x); },
      [&](int x, const Tally& found) { columns[x] = found.column(); });
}

struct Add {
  template <class T>
  __device__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

/// A block for each mask. It leaves the mask's number of runs in `starts`.
__global__ __launch_bounds__(kScanThreads) void scan_columns(const __grid_constant__ Scene scene,
                                                             const RunsScratch scratch) {
  using Scan = cub::BlockScan<Changes, kScanThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  cuda::await_previous_kernel();
  const Range box = cuda::load_once([&] { return instance_of(scene, blockIdx.x).columns; });
  Column* columns = scratch.columns + blockIdx.x * scratch.pitch;
  Changes earlier{};
  bool ended_set = false;
  for (int first = box.begin; first <= box.end; first += kScanThreads) {
    const int x = first + static_cast<int>(threadIdx.x);
    const Column own = x < box.end ? columns[x] : Column{};
    const Step step(scene, x, own, x == first ? ended_set : x <= box.end && columns[x - 1].ends_set());
    Changes before;
    Changes all;
    Scan(storage).ExclusiveScan(step.changes, before, Changes{}, Add{}, all);
    // This barrier also keeps each tally until its neighbour has read it.
    ended_set = __syncthreads_or(threadIdx.x == kScanThreads - 1 && own.ends_set()) != 0;
    if (x <= box.end) columns[x] = step.cursor(earlier + before);
    earlier = earlier + all;
  }
  if (threadIdx.x == 0) scratch.starts[blockIdx.x] = earlier.count + 1;
}

__global__ __launch_bounds__(kScanThreads) void scan_masks(std::int64_t* starts, const std::int64_t masks) {
  using Scan = cub::BlockScan<std::int64_t, kScanThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  cuda::await_previous_kernel();
  std::int64_t earlier = 0;
  for (std::int64_t first = 0; first <= masks; first += kScanThreads) {
    const std::int64_t i = first + threadIdx.x;
    std::int64_t before = 0;
    std::int64_t all = 0;
    Scan(storage).ExclusiveSum(i < masks ? starts[i] : 0, before, all);
    if (i <= masks) starts[i] = earlier + before;
    earlier += all;
    __syncthreads();
  }
}

/// It has one block more, for the end of `starts`.
__global__ __launch_bounds__(kStripColumns) void write_runs(const __grid_constant__ RunsProblem p,
                                                            const RunsScratch scratch,
                                                            const cuda::Divisor strips) {
  const Scene& scene = p.scene;
  const auto place = strips.divide(blockIdx.x);
  const bool leads = place.remainder == 0 && threadIdx.x == 0;
  cuda::await_previous_kernel();
  const std::int64_t start = scratch.starts[place.quotient];
  if (leads) p.starts[place.quotient] = static_cast<std::int32_t>(start);
  if (place.quotient == scene.all_masks()) return;
  const Instance instance = cuda::load_once([&] { return instance_of(scene, place.quotient); });
  const Column* cursors = scratch.columns + place.quotient * scratch.pitch;
  const auto writer_at = [&](int x) { return RunWriter(scene, x, cursors[x], p.counts + start); };
  if (leads) writer_at(instance.columns.end).end_run(scene.height * scene.width);
  trace_strip(scene, instance, place.remainder, writer_at, [](int /*x*/, const RunWriter& /*writer*/) {});
}

struct Scratch {
  Scratch(const RunsProblem& p, Workspace& workspace) : windows(p, workspace), runs(p, workspace) {}

  StagedWindows windows;
  RunsScratch runs;
};

cuda::Divisor strips_of(const Scene& scene) { return cuda::Divisor(ceil_div(scene.width, kStripColumns)); }

cuda::Grid grid_of(const Scene& scene, int more_blocks) {
  return {scene.all_masks() * strips_of(scene).value() + more_blocks, kStripColumns,
          static_cast<std::size_t>(Tile::coefficient_bytes(scene))};
}

std::int64_t count(const RunsProblem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const auto [windows, scratch] = Scratch(p, workspace);
  windows.send(launch);
  const Scene& scene = windows.scene();
  launch(tally, grid_of(scene, 0), scene, scratch, strips_of(scene));
  launch(scan_columns, {scene.all_masks(), kScanThreads}, scene, scratch);
  launch(scan_masks, {1, kScanThreads}, scratch.starts, scene.all_masks());
  return checked_run_count(cuda::read_back(call, scratch.starts + scene.all_masks()));
}

void fill(const RunsProblem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const auto [windows, scratch] = Scratch(p, workspace);
  launch(write_runs, grid_of(p.scene, 1), {windows.scene(), p.counts, p.starts}, scratch, strips_of(p.scene));
}

}  // namespace

const Backend<RunsProblem> kRunsOnCuda{
    .kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = fill, .count = count};

}  // namespace perceptops::masks
