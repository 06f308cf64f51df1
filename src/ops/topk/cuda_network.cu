// Top-k for k up to 16 along an axis that is not the last. A thread keeps its best ranks in registers and
// merges in each sorted chunk. Neighbouring threads take neighbouring rows; the threads that share a row
// merge through shared memory at the end.

#include <algorithm>
#include <bit>

#include "ops/topk/cuda_kernels.cuh"
#include "ops/topk/cuda_lists.cuh"

namespace perceptops::topk::network {
namespace {

constexpr int kThreads = 512;
constexpr int kMaxParts = 32;  // leaves 16 rows side by side: a memory sector of 16-bit values
constexpr int kMaxShortLength = 0xFFFF;

/// Places past the row's end repeat its last value.
template <int kCount, class T>
__device__ void load_chunk(const Problem& p, const T* row, unsigned first, T (&chunk)[kCount]) {
  if (first + kCount > p.length) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) chunk[i] = row[min(first + i, p.length - 1U) * p.inner];
  } else {
    const T* value = row + first * p.inner;
#pragma unroll
    for (int i = 0; i < kCount; ++i, value += p.inner) chunk[i] = *value;
  }
}

template <class T, int kCount>
__global__ __launch_bounds__(kThreads) void select_by_network(Rows rows, int width_bits) {
  using Word = typename Packing<T>::Word;
  __shared__ Word lists[kCount][kThreads / 2 + 1];
  cuda::await_previous_kernel();
  const Problem& p = rows.p;
  const unsigned width = 1U << width_bits;
  const unsigned parts = kThreads >> width_bits;
  const std::int64_t first_row = std::int64_t{blockIdx.x} << width_bits;
  const std::int64_t row = first_row + (threadIdx.x & (width - 1));

  Word best[kCount] = {};
  Word others[kCount];
  if (row < rows.count()) {
    const T* values = rows.start<T>(row);
    for (unsigned first = (threadIdx.x >> width_bits) * kCount; first < p.length; first += parts * kCount) {
      T chunk[kCount];
      load_chunk(p, values, first, chunk);
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        others[i] = Packing<T>::pack(ordered_key(chunk[i]) ^ rows.flip(), first + i);
      if (first + kCount > p.length) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) others[i] = first + i < p.length ? others[i] : 0;
      }
      sort<kCount>(others);
      absorb(best, others);
    }
  }

  const auto publish = [&](unsigned column) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) lists[i][column] = best[i];
  };
  for (unsigned half = kThreads / 2; half >= width; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) publish(threadIdx.x - half);
    __syncthreads();
    if (threadIdx.x < half) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) others[i] = lists[i][threadIdx.x];
      absorb(best, others);
    }
    __syncthreads();
  }
  if (threadIdx.x < width) publish(threadIdx.x);
  __syncthreads();

  // Neighbouring threads write neighbouring outputs.
  for (unsigned i = threadIdx.x; i < width * kCount; i += kThreads) {
    const unsigned column = i & (width - 1);
    const unsigned place = i >> width_bits;
    if (place >= p.k || first_row + column >= rows.count()) continue;
    const Word word = lists[place][column];
    rows.write<T>(first_row + column, place, Packing<T>::key(word, rows.flip()), Packing<T>::position(word));
  }
}

}  // namespace

bool can_serve(const Problem& p) {
  return p.k <= kMaxK && (size_of(p.dtype) > 2 || p.length <= kMaxShortLength);
}

void run(const Problem& p, const cuda::Launcher& launch) {
  if (p.inner == 1) return run_on_last_axis(p, launch);
  const Rows rows(p);
  const int chunk = p.k <= kMaxK / 2 ? kMaxK / 2 : kMaxK;
  int parts = 2;
  while (parts < kMaxParts && parts * chunk < p.length &&
         rows.count() * parts * 2 <= std::int64_t{launch.multiprocessors()} * 2 * kThreads) {
    parts *= 2;
  }

  const unsigned width = kThreads / parts;
  with_value_type(p.dtype, [&]<class T>(T) {
    launch(chunk == kMaxK ? select_by_network<T, kMaxK> : select_by_network<T, kMaxK / 2>,
           {ceil_div(rows.count(), width), kThreads}, rows, std::countr_zero(width));
  });
}

}  // namespace perceptops::topk::network
