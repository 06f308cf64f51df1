// Top-k for k up to 16 along the last axis. The k best values lie in the k chunks of eight whose own best are
// the best, and finding a chunk's best costs far less than sorting it. So a few lanes first rank a row's
// chunks, and then the values of those k.

#include <algorithm>

#include "ops/topk/cuda_chunk.cuh"
#include "ops/topk/cuda_kernels.cuh"
#include "ops/topk/cuda_lists.cuh"

namespace perceptops::topk::network {
namespace {

constexpr int kThreads = 64;

/// The best kCount words that a row's lanes have been given, in order. Zero stands for none.
template <class T, int kCount>
struct Best {
  using Word = typename Packing<T>::Word;

  Word words[kCount] = {};

  __device__ void take(Word (&unsorted)[kChunk], bool is_first) {
    constexpr int kRun = std::min(kCount, int{kChunk});
#pragma unroll
    for (int first = 0; first < kChunk; first += kRun) {
      sort<kRun>(unsorted + first);
      Word run[kCount] = {};
#pragma unroll
      for (int i = 0; i < kRun; ++i) run[i] = unsorted[first + i];
      if (is_first && first == 0) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) words[i] = run[i];
      } else {
        absorb(words, run);
      }
    }
  }

  /// Merges the lanes' lists as absorb() would. Two neighbours split the work: afterwards an even lane has
  /// the list's even places, and an odd lane the others.
  __device__ void share(unsigned lanes) {
    constexpr int kHalf = kCount / 2;
    const auto of_lane = [](Word word, unsigned mask) {
      return __shfl_xor_sync(cuda::kAllLanes, word, mask);
    };
    if (lanes == 1) return;
    const bool is_odd = threadIdx.x % 2 != 0;
    Word half[kHalf];
#pragma unroll
    for (int i = 0; i < kHalf; ++i) half[i] = max(words[2 * i], of_lane(words[kCount - 1 - 2 * i], 1));
#pragma unroll 1
    for (unsigned step = 2;; step *= 2) {
      sort_bitonic<kHalf>(half);
#pragma unroll
      for (int i = 0; i < kHalf; ++i) {
        const Word other = of_lane(half[i], 1);
        words[i] = (half[i] < other) == is_odd ? half[i] : other;
      }
      if (step == lanes) return;
#pragma unroll
      for (int i = 0; i < kHalf; ++i) half[i] = max(words[i], of_lane(words[kHalf - 1 - i], step + 1));
    }
  }

  /// After share(), for a place that is the lane's number plus a multiple of `lanes`.
  [[nodiscard]] __device__ unsigned position_at(unsigned place, unsigned lanes) const {
    const unsigned index = lanes == 1 ? place : place / 2;
    Word word = words[0];
    // Registers cannot be indexed at run time.
#pragma unroll
    for (int i = 1; i < kCount; ++i) word = i == index ? words[i] : word;
    return Packing<T>::position(word);
  }
};

/// The best of a row's whole chunks, each with its number for a position.
template <int kCount, class T>
__device__ auto rank_chunks(const T* body, unsigned chunks, bool largest, unsigned lane, unsigned lanes) {
  using Word = typename Packing<T>::Word;
  Best<T, kCount> best;
  for (unsigned first = lane; first < chunks; first += kChunk * lanes) {
    Chunk<T> batch[kChunk];
#pragma unroll
    for (int i = 0; i < kChunk; ++i)
      batch[i] = Chunk<T>::by_vectors(body, min(first + i * lanes, chunks - 1));
    std::uint32_t keys[kChunk];
    if (largest) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) keys[i] = quick_keys<T>(batch[i].template best<true>());
    } else {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) keys[i] = ~quick_keys<T>(batch[i].template best<false>());
    }
    Word words[kChunk];
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      words[i] = first + i * lanes < chunks ? Packing<T>::pack(keys[i], first + i * lanes) : 0;
    }
    best.take(words, first == lane);
  }
  return best;
}

/// Chunks are aligned. So a ragged row has a few values before its first and after its last, which always
/// reach the second ranking.
template <class T, int kCount>
__global__ __launch_bounds__(kThreads) void select_by_chunks(Rows rows, int lane_bits, bool is_ragged) {
  using Word = typename Packing<T>::Word;
  const Problem& p = rows.p;
  const unsigned lanes = 1U << lane_bits;
  const unsigned lane = threadIdx.x & (lanes - 1);
  const std::int64_t row = cuda::grid_thread() >> lane_bits;
  // Lanes past the last row repeat it, as every lane must take part in a shuffle.
  const T* values = static_cast<const T*>(p.input) + min(row, p.outer - 1) * p.length;
  const unsigned length = p.length;
  const unsigned k = p.k;
  const bool is_short = length <= k * kChunk;
  const unsigned head = is_short ? 0 : cuda::unaligned_head(values);
  const unsigned chunks = (length - head) / kChunk;
  cuda::await_previous_kernel();

  Best<T, kCount> best_chunks;
  if (!is_short) {
    best_chunks = rank_chunks<kCount>(values + head, chunks, p.largest, lane, lanes);
    best_chunks.share(lanes);
  }

  const unsigned kept = min(k, chunks);
  const unsigned pieces = is_short ? ceil_div<unsigned>(length, kChunk) : kept + 2 * is_ragged;
  Best<T, kCount> best;
  for (unsigned place = lane; place < pieces; place += lanes) {
    unsigned first = head + kChunk * (is_short ? place : best_chunks.position_at(place, lanes));
    unsigned end = length;
    Chunk<T> chunk;
    if (is_ragged) {
      if (place >= kept) first = place == kept ? head + chunks * kChunk : 0;
      if (place > kept) end = head;
      chunk = Chunk<T>::one_by_one(values, first, length);
    } else {
      chunk = Chunk<T>::by_vectors(values + first, 0);
    }
    Word words[kChunk];
#pragma unroll
    for (int i = 0; i < kChunk; ++i) words[i] = Packing<T>::pack(chunk.quick_key(i, rows.flip()), first + i);
    if (first + kChunk > end) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) words[i] = first + i < end ? words[i] : 0;
    }
    best.take(words, place == lane);
  }
  best.share(lanes);

  if (row >= p.outer) return;
  for (unsigned place = lane; place < k; place += lanes) {
    const unsigned position = best.position_at(place, lanes);
    static_cast<T*>(p.values)[row * k + place] = values[position];
    p.indices[row * k + place] = static_cast<std::int32_t>(position);
  }
}

// These limits come from sweeps on an H100 and an H200, from 600 to 600,000 rows.
constexpr int kThreadsToFill = 128;  ///< A multiprocessor.
constexpr int kCachedBytes = 64 << 20;
constexpr int kCoalescedBytes = 64;

/// Lanes merge their lists at a cost, so a row gets more mainly to fill the GPU, or to read 64 bytes at once.
int lane_bits_for(const Problem& p, const cuda::Launcher& launch) {
  const int chunks = ceil_div(p.length, kChunk);
  const std::int64_t to_fill = std::int64_t{launch.multiprocessors()} * kThreadsToFill;
  // Where rows do not stay in L2, more lanes finish one before its best chunks have left the cache.
  const bool is_streamed = p.outer * p.length * size_of(p.dtype) > kCachedBytes;
  int bits = 0;
  for (int lanes = 1; lanes < cuda::kWarp; lanes *= 2, ++bits) {
    const bool has_work = lanes * kChunk < chunks || lanes < std::min(p.k, chunks);
    const bool is_coalesced =
        lanes * kChunk * size_of(p.dtype) >= kCoalescedBytes || lanes * kChunk >= chunks;
    const bool lingers = is_streamed && 2 * lanes * kChunk < chunks && 2 * lanes < cuda::kWarp;
    // The longest lists take the most work a lane, which more lanes hide.
    const bool is_burdened =
        p.k > kChunk && (lanes == 1 || (4 * lanes <= p.k && p.outer * lanes < 4 * to_fill));
    if (!has_work || (is_coalesced && !lingers && !is_burdened && p.outer * lanes >= to_fill)) break;
  }
  return bits;
}

}  // namespace

void run_on_last_axis(const Problem& p, const cuda::Launcher& launch) {
  const int lane_bits = lane_bits_for(p, launch);
  const bool is_ragged = p.length % kChunk != 0 || !cuda::is_aligned(p.input);
  with_value_type(p.dtype, [&]<class T>(T) {
    const auto kernel = p.k <= 4   ? select_by_chunks<T, 4>
                        : p.k <= 8 ? select_by_chunks<T, 8>
                                   : select_by_chunks<T, kMaxK>;
    launch(kernel, {ceil_div<std::int64_t>(p.outer << lane_bits, kThreads), kThreads}, Rows(p), lane_bits,
           is_ragged);
  });
}

}  // namespace perceptops::topk::network
