// Top-k for k up to 16 along the last axis. The k best values lie in the k chunks of eight whose own best are
// the best, and finding a chunk's best costs far less than sorting it. So a few lanes first rank a row's
// chunks, and then the values of those k.

#include "ops/topk/cuda_chunk.cuh"
#include "ops/topk/cuda_kernels.cuh"
#include "ops/topk/cuda_lists.cuh"

namespace perceptops::topk::network {
namespace {

constexpr int kThreads = 64;

/// The best kCount words that a row's lanes have been given, in order. Zero stands for none.
template <class Word, int kCount>
struct Best {
  Word words[kCount] = {};

  __device__ void take(Word (&unsorted)[kChunk]) {
    sort<kChunk>(unsorted);
    Word padded[kCount] = {};
#pragma unroll
    for (int i = 0; i < kChunk; ++i) padded[i] = unsorted[i];
    absorb(words, padded);
  }

  /// Afterwards each of the lanes has the list of them all.
  __device__ void share(unsigned lanes) {
#pragma unroll 1
    for (unsigned step = 1; step < lanes; step *= 2) {
      Word others[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) others[i] = __shfl_xor_sync(cuda::kAllLanes, words[i], step);
      absorb(words, others);
    }
  }

  /// Registers cannot be indexed at run time.
  [[nodiscard]] __device__ Word at(unsigned place) const {
    Word word = words[0];
#pragma unroll
    for (int i = 1; i < kCount; ++i) word = i == place ? words[i] : word;
    return word;
  }
};

template <class T, int kCount>
__global__ __launch_bounds__(kThreads) void select_by_chunks(Rows rows, int lane_bits, bool by_vectors) {
  using Word = typename Packing<T>::Word;
  const Problem& p = rows.p;
  const unsigned lanes = 1U << lane_bits;
  const unsigned lane = threadIdx.x & (lanes - 1);
  const std::int64_t row = cuda::grid_thread() >> lane_bits;
  // Lanes past the last row repeat it, as every lane must take part in a shuffle.
  const T* values = static_cast<const T*>(p.input) + min(row, p.outer - 1) * p.length;
  const unsigned length = p.length;
  const unsigned k = p.k;
  const unsigned chunks = ceil_div<unsigned>(length, kChunk);
  cuda::await_previous_kernel();

  Best<Word, kCount> best_chunks;
  if (chunks > k) {
    for (unsigned first = lane; first < chunks; first += kChunk * lanes) {
      Chunk<T> batch[kChunk];
      const auto number = [&](int i) { return min(first + i * lanes, chunks - 1); };
      if (by_vectors) {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) batch[i] = Chunk<T>::by_vectors(values, number(i));
      } else {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) batch[i] = Chunk<T>::one_by_one(values, number(i), length);
      }
      std::uint32_t keys[kChunk];
      if (p.largest) {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) keys[i] = batch[i].template best_key<true>();
      } else {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) keys[i] = ~batch[i].template best_key<false>();
      }
      Word words[kChunk];
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        words[i] = first + i * lanes < chunks ? Packing<T>::pack(keys[i], first + i * lanes) : 0;
      }
      best_chunks.take(words);
    }
    best_chunks.share(lanes);
  }

  Best<Word, kCount> best;
  for (unsigned place = lane; place < min(k, chunks); place += lanes) {
    const unsigned number = chunks > k ? Packing<T>::position(best_chunks.at(place)) : place;
    const auto chunk =
        by_vectors ? Chunk<T>::by_vectors(values, number) : Chunk<T>::one_by_one(values, number, length);
    const unsigned first = number * kChunk;
    Word words[kChunk];
#pragma unroll
    for (int i = 0; i < kChunk; ++i) words[i] = Packing<T>::pack(chunk.key(i) ^ rows.flip(), first + i);
    if (first + kChunk > length) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) words[i] = first + i < length ? words[i] : 0;
    }
    best.take(words);
  }
  best.share(lanes);

  if (row >= p.outer) return;
  for (unsigned place = lane; place < k; place += lanes) {
    const unsigned position = Packing<T>::position(best.at(place));
    static_cast<T*>(p.values)[row * k + place] = values[position];
    p.indices[row * k + place] = static_cast<std::int32_t>(position);
  }
}

/// Lanes merge their lists at a cost, so a row gets more only to fill the GPU, or to read 64 bytes at once.
int lane_bits_for(const Problem& p, const cuda::Launcher& launch) {
  const int chunks = ceil_div(p.length, kChunk);
  // The fastest of a sweep on an H100, from 600 to 131,072 rows.
  const std::int64_t to_fill = std::int64_t{launch.multiprocessors()} * 128;
  int bits = 0;
  for (int lanes = 1; lanes < cuda::kWarp; lanes *= 2, ++bits) {
    const bool has_work = lanes * kChunk < chunks || lanes < std::min(p.k, chunks);
    const bool is_coalesced = lanes * kChunk * size_of(p.dtype) >= 64 || lanes * kChunk >= chunks;
    if (!has_work || (is_coalesced && p.outer * lanes >= to_fill)) break;
  }
  return bits;
}

}  // namespace

void run_on_last_axis(const Problem& p, const cuda::Launcher& launch) {
  const int lane_bits = lane_bits_for(p, launch);
  const bool by_vectors = p.length % kChunk == 0 && cuda::is_aligned(p.input);
  with_value_type(p.dtype, [&]<class T>(T) {
    launch(p.k <= kChunk ? select_by_chunks<T, kChunk> : select_by_chunks<T, kMaxK>,
           {ceil_div<std::int64_t>(p.outer << lane_bits, kThreads), kThreads}, Rows(p), lane_bits,
           by_vectors);
  });
}

}  // namespace perceptops::topk::network
