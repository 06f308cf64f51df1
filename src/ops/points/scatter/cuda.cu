// Pillars claim their cells in a map of row numbers, where the later row wins. A thread then takes a run of
// cells and a few channels; most find no pillar. The first channels' zeros are written while the claims are
// made.

#include <algorithm>
#include <array>

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "cuda/vectors.cuh"
#include "ops/points/scatter/rules.h"

namespace perceptops::pillar_scatter {
namespace {

using cuda::kScalar;
using cuda::kVector;

constexpr std::array kKernels{kScalar, kVector};

constexpr int kThreads = 256;
constexpr int kSectorBytes = 32;

__host__ __device__ std::int64_t cell_count(const Problem& p) { return std::int64_t{p.height} * p.width; }

struct Scratch {
  unsigned* owners;  ///< [N,H,W]: one more than the cell's row, or 0.

  Scratch(const Problem& p, Workspace& workspace)
      : owners(workspace.take<unsigned>(p.batch * cell_count(p))) {}
};

__global__ void clear_owners(unsigned* owners, std::int64_t count) {
  cuda::await_previous_kernel();
  cuda::fill_zero(owners, count, cuda::grid_thread(), cuda::grid_threads());
}

/// This kernel and the next start only once clear_owners has seen all work before the call end. So before
/// they wait they may read the inputs, with loads that bypass L1, and write the output.
__global__ void claim_cells(Problem p, unsigned* owners, cuda::Divisor blocks_per_list) {
  cuda::admit_next_kernel();
  const auto [list, part] = blocks_per_list.divide(blockIdx.x);
  const unsigned pillar = part * kThreads + threadIdx.x;
  const auto [sample, cell] = pillar < p.pillars ? place_of(p, list, pillar) : Place{0, -1};
  const int count = cuda::load_once([&] { return pillars_in(p, list); });
  cuda::await_previous_kernel();
  if (cell >= 0 && static_cast<int>(pillar) < count)
    atomicMax(owners + sample * cell_count(p) + cell, pillar + 1);
}

/// Elements of type T. 16-bit ones stay packed in words, which the compiler would otherwise take apart.
using Run = cuda::Vector<std::uint32_t>;

template <class T>
__device__ Run column_of(const Run (&square)[cuda::kPerVector<T>], int column) {
  Run result;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (sizeof(T) == 2) {
      result.items[i] = __byte_perm(square[2 * i].items[column / 2], square[2 * i + 1].items[column / 2],
                                    column % 2 == 0 ? 0x5410 : 0x7632);
    } else {
      result.items[i] = square[i].items[column];
    }
  }
  return result;
}

/// How write_map's threads share the output.
struct Shares {
  cuda::Divisor cell_runs;
  cuda::Divisor run_threads;  ///< So many threads share the channels of a run of cells.
  unsigned early_channels;    ///< These are zeroed while the claims are made.
};

/// A thread writes squares of kWidth cells by kWidth channels.
template <class T>
__global__ __launch_bounds__(kThreads) void write_map(Problem p, const unsigned* owners, Shares shares) {
  constexpr int kWidth = cuda::kPerVector<T>;
  const auto [plane, run] = shares.cell_runs.divide(cuda::grid_thread());
  const auto [sample, part] = shares.run_threads.divide(plane);
  if (sample >= p.batch) return;
  const std::int64_t cell = run * kWidth;
  const unsigned first = part * kWidth;
  const unsigned step = shares.run_threads.narrow() * kWidth;
  T* output = static_cast<T*>(p.output) + sample * p.channels * cell_count(p) + cell;
#pragma unroll 1
  for (unsigned channel = first; channel < shares.early_channels; channel += step) {
#pragma unroll
    for (int j = 0; j < kWidth; ++j) *reinterpret_cast<Run*>(output + (channel + j) * cell_count(p)) = Run{};
  }
  cuda::await_previous_kernel();

  const auto rows =
      *reinterpret_cast<const cuda::Vector<unsigned, kWidth>*>(owners + sample * cell_count(p) + cell);
  unsigned occupied = 0;
#pragma unroll
  for (const unsigned row : rows.items) occupied |= row;

  const T* features = features_of<T>(p, sample);
#pragma unroll 1
  for (unsigned channel = first; channel < p.channels; channel += step) {
    if (channel < shares.early_channels && occupied == 0) continue;
    Run by_cell[kWidth] = {};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      unsigned row = rows.items[i];
      asm volatile("" : "+r"(row));  // or eight addresses outlive the loop's turn, and spill
      if (row != 0)
        by_cell[i] = *reinterpret_cast<const Run*>(
            features + channel + std::uint64_t{row - 1} * static_cast<unsigned>(p.channels));
    }
    T* target = output + channel * cell_count(p);
#pragma unroll
    for (int j = 0; j < kWidth; ++j, target += cell_count(p))
      *reinterpret_cast<Run*>(target) = column_of<T>(by_cell, j);
  }
}

/// For planes or rows that are not whole, aligned vectors. Features are read one by one, but a thread still
/// writes an aligned vector, in channels `step` apart: their planes start alike within a sector.
template <class T>
__global__ __launch_bounds__(kThreads) void write_skewed_map(Problem p, const unsigned* owners,
                                                             cuda::Divisor cell_runs,
                                                             cuda::Divisor run_threads, unsigned step) {
  constexpr int kWidth = cuda::kPerVector<T>;
  const auto [plane, run] = cell_runs.divide(cuda::grid_thread());
  const auto [sample, first_channel] = run_threads.divide(plane);
  cuda::await_previous_kernel();
  if (sample >= p.batch) return;
  T* output = static_cast<T*>(p.output) + (sample * p.channels + first_channel) * cell_count(p);
  const int cell = static_cast<int>(run * kWidth) -
                   static_cast<int>(reinterpret_cast<std::uintptr_t>(output) % kSectorBytes / sizeof(T));
  const auto on_map = [&, cells = static_cast<unsigned>(cell_count(p))](int i) {
    return static_cast<unsigned>(cell + i) < cells;
  };
  unsigned rows[kWidth];
#pragma unroll
  for (int i = 0; i < kWidth; ++i) rows[i] = on_map(i) ? (owners + sample * cell_count(p))[cell + i] : 0;

  const T* features = features_of<T>(p, sample);
#pragma unroll 1
  for (unsigned channel = first_channel; channel < p.channels;
       channel += step, output += step * cell_count(p)) {
    cuda::Vector<T> values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      values.items[i] = rows[i] != 0 ? features[std::int64_t{rows[i] - 1} * p.channels + channel] : 0;
    if (on_map(0) && on_map(kWidth - 1)) {
      *reinterpret_cast<cuda::Vector<T>*>(output + cell) = values;
      continue;
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (on_map(i)) output[cell + i] = values.items[i];
    }
  }
}

template <class T>
void write_skewed(const Problem& p, const unsigned* owners, const cuda::Launcher& launch) {
  constexpr int kPerSector = kSectorBytes / sizeof(T);
  constexpr int kMostChannels = 8;  // of one thread
  const int step = kPerSector * ceil_div(p.channels, kMostChannels * kPerSector);
  const std::int64_t run_threads = std::min(step, p.channels);
  const std::int64_t cell_runs = 2 * (ceil_div(cell_count(p), kPerSector) + 1);
  launch(write_skewed_map<T>, {ceil_div(p.batch * run_threads * cell_runs, kThreads), kThreads}, p, owners,
         cuda::Divisor(cell_runs), cuda::Divisor(run_threads), step);
}

template <class T>
void write_squares(const Problem& p, const unsigned* owners, const cuda::Launcher& launch) {
  constexpr int kWidth = cuda::kPerVector<T>;
  const std::int64_t cell_runs = cell_count(p) / kWidth;
  const std::int64_t channel_runs = p.channels / kWidth;

  // A thread takes a few squares where all can then run at once, in small blocks that spread evenly.
  const std::int64_t fitting = 512 * launch.multiprocessors() / (p.batch * cell_runs);
  const bool one_wave = 4 * fitting >= channel_runs;
  const std::int64_t run_threads = one_wave ? std::min(fitting, channel_runs) : channel_runs;
  const int threads = one_wave ? 64 : kThreads;

  // About what the GPU writes in the time of the claims. More would delay them.
  const std::int64_t early_values = (std::int64_t{64} << 10) * launch.multiprocessors() / sizeof(T);
  const std::int64_t early_runs = std::min(early_values / (p.batch * cell_count(p) * kWidth), channel_runs);
  launch(write_map<T>, {ceil_div(p.batch * run_threads * cell_runs, threads), threads}, p, owners,
         Shares{cuda::Divisor(cell_runs), cuda::Divisor(run_threads),
                static_cast<unsigned>(early_runs * kWidth)});
}

/// T is an integer of the elements' size.
template <class T>
void write_output(const Problem& p, const unsigned* owners, bool scalar, const cuda::Launcher& launch) {
  constexpr int kWidth = cuda::kPerVector<T>;
  const bool vectors = !scalar && cell_count(p) % kWidth == 0 && p.channels % kWidth == 0 &&
                       cuda::is_aligned(p.features) && cuda::is_aligned(p.output);
  (vectors ? write_squares<T> : write_skewed<T>)(p, owners, launch);
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  unsigned* owners = Scratch(p, workspace).owners;
  const std::int64_t cells = p.batch * cell_count(p);
  const auto clear_blocks =
      std::min<std::int64_t>(ceil_div(cells, 16 * kThreads), 2 * launch.multiprocessors());
  launch(clear_owners, {clear_blocks, kThreads}, owners, cells);
  const std::int64_t claim_blocks = ceil_div(p.pillars, kThreads);
  launch(claim_cells, {list_count(p) * claim_blocks, kThreads}, p, owners, cuda::Divisor(claim_blocks));
  const auto write = size_of(p.dtype) == 2 ? write_output<std::uint16_t> : write_output<std::uint32_t>;
  write(p, owners, call.choice.kernel == kScalar, launch);
}

}  // namespace

const Backend<Problem> kCudaBackend{kKernels, size_of_scratch<Scratch, Problem>, run};

}  // namespace perceptops::pillar_scatter
