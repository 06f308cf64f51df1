// One launch copies many inputs, from a table in its arguments. On long rows a thread fills aligned vectors
// of the output, wherever a row starts, with the widest loads that its input's alignment allows. Short rows
// would be mostly ends, so there a thread moves single elements.

#include <algorithm>
#include <array>

#include "cuda/launch.cuh"
#include "cuda/vectors.cuh"
#include "ops/concat/problem.h"

namespace perceptops::concat {
namespace {

using cuda::kScalar;
using cuda::kVector;

constexpr std::array kKernels{kScalar, kVector};

constexpr int kThreads = 256;
constexpr int kUnitsPerThread = 2;
constexpr int kFewInputs = 8;  // large arguments slow a launch
constexpr int kManyInputs = 128;
constexpr int kMinVectorRowBytes = 128;

/// Sizes are in bytes.
template <int kInputs>
struct Table {
  std::byte* target;
  std::int64_t batch;
  std::int64_t target_pitch;
  bool ignore_batch;
  unsigned first_blocks[kInputs];
  const std::byte* sources[kInputs];
  std::int64_t offsets[kInputs + 1];  ///< Within a row of the output.

  /// How many aligned units of the output one row of an input can touch.
  template <class Unit>
  [[nodiscard]] __host__ __device__ std::uint64_t row_units(int input) const {
    const bool aligned =
        cuda::is_aligned(target + offsets[input], sizeof(Unit)) && target_pitch % sizeof(Unit) == 0;
    return ceil_div<std::uint64_t>(offsets[input + 1] - offsets[input], sizeof(Unit)) + (aligned ? 0 : 1);
  }
};

template <class Part>
__device__ uint4 load_parts(const std::byte* source) {
  cuda::Vector<Part> parts;
#pragma unroll
  for (int i = 0; i < cuda::kPerVector<Part>; ++i) parts.items[i] = reinterpret_cast<const Part*>(source)[i];
  return reinterpret_cast<const uint4&>(parts);
}

template <class Unit>
__device__ Unit load_unit(const std::byte* source) {
  if constexpr (sizeof(Unit) == cuda::kVectorBytes) {
    if (!cuda::is_aligned(source, 4)) return load_parts<std::uint16_t>(source);
    if (!cuda::is_aligned(source)) return load_parts<std::uint32_t>(source);
  }
  return *reinterpret_cast<const Unit*>(source);
}

/// Copies the part of the vector at `offset` that lies within a row.
__device__ void copy_row_end(const std::byte* source, std::byte* target, std::int64_t offset,
                             std::int64_t row_bytes) {
  using Half = std::uint16_t;
  const auto inside = [&](int i) { return offset + 2 * i >= 0 && offset + 2 * i < row_bytes; };
  cuda::Vector<Half> halves;
#pragma unroll
  for (int i = 0; i < cuda::kPerVector<Half>; ++i) {
    if (inside(i)) halves.items[i] = reinterpret_cast<const Half*>(source + offset)[i];
  }
#pragma unroll
  for (int i = 0; i < cuda::kPerVector<Half>; ++i) {
    if (inside(i)) reinterpret_cast<Half*>(target + offset)[i] = halves.items[i];
  }
}

template <class Unit, int kInputs>
__global__ __launch_bounds__(kThreads) void copy_inputs(const __grid_constant__ Table<kInputs> table) {
  constexpr std::int64_t kUnitBytes = sizeof(Unit);
  int input = 0;
#pragma unroll
  for (int step = kInputs / 2; step > 0; step /= 2)
    input += table.first_blocks[input + step] <= blockIdx.x ? step : 0;
  const std::int64_t row_bytes = table.offsets[input + 1] - table.offsets[input];
  const std::uint64_t row_units = table.template row_units<Unit>(input);
  const std::uint64_t first =
      std::uint64_t{blockIdx.x - table.first_blocks[input]} * kThreads * kUnitsPerThread + threadIdx.x;
  cuda::await_previous_kernel();

  Unit units[kUnitsPerThread];
  Unit* targets[kUnitsPerThread] = {};
#pragma unroll
  for (int j = 0; j < kUnitsPerThread; ++j) {
    const std::int64_t sample = (first + j * kThreads) / row_units;
    const std::int64_t unit = first + j * kThreads - sample * row_units;
    if (sample >= table.batch) continue;
    const std::byte* source = table.sources[input] + (table.ignore_batch ? 0 : sample * row_bytes);
    std::byte* target = table.target + sample * table.target_pitch + table.offsets[input];
    const std::int64_t offset = unit * kUnitBytes - reinterpret_cast<std::uintptr_t>(target) % kUnitBytes;
    if (kUnitBytes == cuda::kVectorBytes && (offset < 0 || offset + kUnitBytes > row_bytes)) {
      copy_row_end(source, target, offset, row_bytes);
    } else {
      units[j] = load_unit<Unit>(source + offset);
      targets[j] = reinterpret_cast<Unit*>(target + offset);
    }
  }
#pragma unroll
  for (int j = 0; j < kUnitsPerThread; ++j) {
    if (targets[j] != nullptr) *targets[j] = units[j];
  }
}

template <class Unit, int kInputs>
void copy_in_groups(const Problem& p, const cuda::Launcher& launch) {
  Table<kInputs> table{};
  table.target = static_cast<std::byte*>(p.output.data);
  table.batch = p.batch;
  table.target_pitch = p.row_bytes(p.output);
  table.ignore_batch = p.ignore_batch;
  for (auto input = p.inputs.begin(); input != p.inputs.end(); table.offsets[0] = table.offsets[kInputs]) {
    std::ranges::fill(table.first_blocks, ~0U);
    std::int64_t blocks = 0;
    for (int i = 0; i < kInputs && input != p.inputs.end(); ++input) {
      if (input->bytes() == 0) continue;
      table.first_blocks[i] = static_cast<unsigned>(blocks);
      table.sources[i] = static_cast<const std::byte*>(input->data);
      table.offsets[i + 1] = table.offsets[i] + p.row_bytes(*input);
      blocks +=
          ceil_div<std::int64_t>(p.batch * table.template row_units<Unit>(i++), kThreads * kUnitsPerThread);
    }
    launch(copy_inputs<Unit, kInputs>, {blocks, kThreads}, table);
  }
}

template <class Unit>
void copy_all(const Problem& p, const cuda::Launcher& launch) {
  (p.inputs.size() > kFewInputs ? copy_in_groups<Unit, kManyInputs>
                                : copy_in_groups<Unit, kFewInputs>)(p, launch);
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  const bool long_rows = p.row_bytes(p.output) >= std::ssize(p.inputs) * kMinVectorRowBytes;
  if (call.choice.kernel == kVector || (call.choice.kernel != kScalar && long_rows))
    return copy_all<uint4>(p, launch);
  (size_of(p.output.dtype) == 2 ? copy_all<std::uint16_t> : copy_all<std::uint32_t>)(p, launch);
}

}  // namespace

const Backend<Problem> kCudaBackend{kKernels, nullptr, run};

}  // namespace perceptops::concat
