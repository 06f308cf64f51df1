#pragma once

#include "cuda/collectives.cuh"
#include "ops/attention/backward/cuda_cuts.cuh"

// How a block finds the entries that fall on its band, and sorts them by pixel. No step uses an atomic, so
// the entries' order depends on the input alone.
namespace perceptops::attention_backward {

inline constexpr int kBandWarps = kBandThreads / cuda::kWarp;
inline constexpr int kEntriesPerThread = kMaxEntries / kBandThreads;

/// A pointer that was kept in shared memory.
template <class T>
__device__ T* global(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

/// Pixels of a plane. Its keys are numbered from the pixel before the first.
struct Band {
  unsigned first;
  unsigned size;

  [[nodiscard]] __device__ unsigned own_key(unsigned key) const { return key - (first - 1); }
};

/// Entries are read so many at once, past the last if need be.
inline constexpr int kEntriesInFlight = 4;

/// A round's entries, in order of their keys.
struct Entries {
  /// For the even one of an entry's two pixels, and for the odd one. So a pixel reads one array.
  float weights[2][kMaxEntries + kEntriesInFlight];
  unsigned queries[kMaxEntries + kEntriesInFlight];
};

/// How far a band's samples have been read. Those that do not fit in a round wait for the next.
class EntryFinder {
  static constexpr int kDigitBits = 6;
  static constexpr unsigned kDigits = 1U << kDigitBits;

  // A word of the sort has an entry's key, its place in `sources`, and a byte for its rank in its warp.
  static constexpr int kKeyShift = 20;
  static constexpr int kPlaceShift = 8;
  static constexpr unsigned kRankMask = 0xFF;

 public:
  /// The masks that a thread makes between two barriers. They lie apart, so that the rest stays in registers.
  static constexpr int kMasks = 4;
  using Hits = unsigned[kMasks];

  struct Memory {
    union {
      Entries entries;
      struct {
        unsigned sources[kMaxEntries];  ///< Each entry's level, sample and row, as it was found.
        unsigned order[kMaxEntries];    ///< The sort's words.
        unsigned counters[kBandWarps][kDigits + 1];
      };
    };
    std::uint16_t starts[kMaxBandPixels + 3];  ///< Of each key's entries.
    unsigned totals[2][cuda::kWarp];
    BandLevel levels[kMaxBandedLevels];
    Splats plane;
  };

  /// `memory` has the levels and the plane's splats. In registers they would crowd out the loads in flight.
  __device__ EntryFinder(Memory& memory, Hits& hits, int levels, Band band)
      : memory_(memory), levels_(levels), band_(band), hits_(hits) {}

  [[nodiscard]] __device__ bool done() const { return level_ == levels_; }

  /// Fills `entries` and `starts`, and ends with a barrier. One must stand before the next call too.
  __device__ void find_next(bool first) {
    const unsigned count = list(!first);
    __syncthreads();
    sort(count);
    spread(count);
    __syncthreads();
  }

 private:
  static constexpr int kLoads = 4;
  static constexpr unsigned kLoadKeys = Splats::kKeysPerLoad * kBandThreads;
  static constexpr int kBitsPerLoad = 2 * Splats::kKeysPerLoad;
  static constexpr unsigned kMaskKeys = kLoads * kLoadKeys;

  /// A bit for each row of 16 samples of this thread, set where it falls on the band.
  [[nodiscard]] __device__ unsigned hits_in(const BandLevel& level, unsigned position) const {
    const unsigned first = position + threadIdx.x * Splats::kKeysPerLoad;
    const float* keys = global(memory_.plane.keys) + level.first_sample;

    // All of this is exact. Where a key is within reach of the band's middle, the difference has a sign bit.
    const float middle = static_cast<float>(band_.first) - 1 + 0.5F * static_cast<float>(band_.size);
    const float middles[] = {middle, middle - static_cast<float>(level.width)};
    const float reach = 0.5F * static_cast<float>(band_.size + 1);
    unsigned hits = 0;
    const auto test = [&](float4 loaded) {
      const float four[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
      for (int bit = kBitsPerLoad - 1; bit >= 0; --bit)
        hits = __funnelshift_l(bits_of(fabsf(four[bit / 2] - middles[bit % 2]) - reach), hits, 1);
    };

    float4 loaded[kLoads];
    if (position + kMaskKeys <= level.samples) {
#pragma unroll
      for (int j = 0; j < kLoads; ++j)
        loaded[j] = reinterpret_cast<const float4*>(keys + first)[j * kBandThreads];
#pragma unroll
      for (int j = kLoads - 1; j >= 0; --j) test(loaded[j]);
      return hits;
    }
    const unsigned last_load = (level.samples - 1) / Splats::kKeysPerLoad * Splats::kKeysPerLoad;
#pragma unroll
    for (int j = 0; j < kLoads; ++j)
      loaded[j] = *reinterpret_cast<const float4*>(keys + min(first + j * kLoadKeys, last_load));
#pragma unroll
    for (int j = kLoads - 1; j >= 0; --j) {
      if (position + j * kLoadKeys < level.samples) test(loaded[j]);
    }
    const unsigned rest = level.samples - min(first, level.samples);
    const unsigned real = rest / kLoadKeys * kBitsPerLoad + 2 * min(rest % kLoadKeys, Splats::kKeysPerLoad);
    return real < kLoads * kBitsPerLoad ? hits & ~(~0U << real) : hits;
  }

  /// Fills `sources`, and tells how far. `resumed` says that the round before has left some of `hits_`.
  __device__ unsigned list(bool resumed) {
    unsigned filled = 0;
    int turn = 0;
    for (; level_ < levels_; ++level_, position_ = 0) {
      const BandLevel level = memory_.levels[level_];
      if (level.start >= band_.first + band_.size || level.start + level.pixels <= band_.first) continue;
      for (; position_ < level.samples; position_ += kMasks * kMaskKeys, resumed = false) {
        const unsigned masks = min(ceil_div(level.samples - position_, kMaskKeys), kMasks);
        unsigned count = 0;
#pragma unroll 1
        for (unsigned i = 0; i < masks; ++i) {
          const unsigned hits = resumed ? hits_[i] : hits_in(level, position_ + i * kMaskKeys);
          hits_[i] = hits;
          count += __popc(hits);
        }
        const cuda::Prefix prefix = cuda::Team{kBandThreads}.prefix(count, memory_.totals[turn ^= 1]);
        unsigned place = filled + prefix.before;
        unsigned source = level_ << (kPlaneSampleBits + 1) |
                          2 * (level.first_sample + position_ + threadIdx.x * Splats::kKeysPerLoad);
        filled += prefix.total;
#pragma unroll 1
        for (unsigned i = 0; i < masks; ++i, source += 2 * kMaskKeys) {
          unsigned hits = hits_[i];
#pragma unroll 1
          for (; hits != 0 && place < kMaxEntries; ++place) {
            const unsigned bit = cuda::take_highest_bit(hits);
            memory_.sources[place] = source + bit / kBitsPerLoad * (2 * kLoadKeys - kBitsPerLoad) + bit;
          }
          if (filled > kMaxEntries) hits_[i] = hits;
        }
        if (filled > kMaxEntries) return kMaxEntries;
      }
    }
    return filled;
  }

  __device__ static unsigned sample_of(unsigned source) { return source / 2 % (1U << kPlaneSampleBits); }

  /// The lanes that have this lane's digit.
  __device__ static unsigned peers_of(unsigned digit) {
    unsigned peers = cuda::kAllLanes;
#pragma unroll
    for (int bit = 0; bit < kDigitBits; ++bit) {
      // Written in C++, this takes twice the instructions.
      asm volatile(
          "{ .reg .pred set; .reg .b32 lanes; and.b32 lanes, %1, %2; setp.ne.u32 set, lanes, 0;"
          "  vote.sync.ballot.b32 lanes, set, 0xFFFFFFFF; @!set not.b32 lanes, lanes; and.b32 %0, %0, lanes; "
          "}"
          : "+r"(peers)
          : "r"(digit), "r"(1U << bit));
    }
    return peers;
  }

  /// A stable radix sort into `order`. Each warp ranks a run of the entries by counters of its own.
  __device__ void sort(unsigned count) {
    const unsigned rows = ceil_div(count, kBandThreads);
    const unsigned first = cuda::warp_index() * rows * cuda::kWarp + cuda::lane_index();
    if (count == 0) return;
    float keys[kEntriesPerThread];
    unsigned words[kEntriesPerThread];
#pragma unroll
    for (unsigned row = 0; row < kEntriesPerThread; ++row) {
      const unsigned source = memory_.sources[row < rows ? min(first + row * cuda::kWarp, count - 1) : 0];
      keys[row] = global(memory_.plane.keys)[sample_of(source)];
      words[row] = source % 2 * memory_.levels[source >> (kPlaneSampleBits + 1)].width;
    }
#pragma unroll
    for (unsigned row = 0; row < kEntriesPerThread; ++row) {
      const unsigned place = first + row * cuda::kWarp;
      const unsigned key = band_.own_key(static_cast<unsigned>(keys[row]) + words[row]);
      words[row] = place < count ? key << kKeyShift | place << kPlaceShift
                                 : ~0U;  // padding comes last and stays there
    }

    unsigned* counters = memory_.counters[cuda::warp_index()];
#pragma unroll 1
    for (int shift = kKeyShift;; shift += kDigitBits) {
      counters[cuda::lane_index()] = counters[cuda::lane_index() + cuda::kWarp] = 0;
#pragma unroll
      for (unsigned row = 0; row < kEntriesPerThread; ++row) {
        if (row >= rows) break;
        const unsigned digit = (words[row] >> shift) % kDigits;
        const unsigned peers = peers_of(digit);
        __syncwarp();
        const unsigned earlier = counters[digit];
        const unsigned rank = earlier + cuda::bits_below(peers, cuda::lane_index());
        words[row] = (words[row] & ~kRankMask) | rank;
        __syncwarp();
        if (rank == earlier) counters[digit] = earlier + __popc(peers);
      }
      __syncthreads();
      count_to_starts();
      __syncthreads();
#pragma unroll
      for (unsigned row = 0; row < kEntriesPerThread; ++row) {
        if (row < rows)
          memory_.order[counters[(words[row] >> shift) % kDigits] + (words[row] & kRankMask)] = words[row];
      }
      __syncthreads();
      if (band_.size >> (shift + kDigitBits - kKeyShift) == 0) return;
#pragma unroll
      for (unsigned row = 0; row < kEntriesPerThread; ++row) {
        if (row < rows) words[row] = memory_.order[first + row * cuda::kWarp];
      }
    }
  }

  /// Turns the counters into starts, by digit and then by warp.
  __device__ void count_to_starts() {
    static_assert(kDigits * kBandWarps == 2 * kBandThreads);
    unsigned& even = memory_.counters[2 * threadIdx.x % kBandWarps][2 * threadIdx.x / kBandWarps];
    unsigned& odd = memory_.counters[2 * threadIdx.x % kBandWarps + 1][2 * threadIdx.x / kBandWarps];
    const unsigned first = even;
    const unsigned before = cuda::Team{kBandThreads}.prefix(first + odd, memory_.totals[0]).before;
    even = before;
    odd = before + first;
  }

  /// Replaces the order by the entries themselves, and finds where each key's start.
  __device__ void spread(unsigned count) {
#pragma unroll 1
    for (unsigned key = threadIdx.x; key < band_.size + 2; key += 2 * kBandThreads) {
      unsigned starts[2] = {};
#pragma unroll 1
      for (unsigned step = count == 0 ? 0 : 1U << (31 - __clz(count)); step > 0; step /= 2) {
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const unsigned further = min(starts[j] + step, count);
          if (memory_.order[further - 1] < (key + j * kBandThreads) << kKeyShift) starts[j] = further;
        }
      }
      memory_.starts[key] = starts[0];
      if (key + kBandThreads < band_.size + 2) memory_.starts[key + kBandThreads] = starts[1];
    }

    constexpr unsigned kOddKey = 1U << 31;  // it takes the place of a level's bit
    unsigned sources[kEntriesPerThread] = {};
#pragma unroll
    for (unsigned i = 0; i < kEntriesPerThread; ++i) {
      const unsigned place = threadIdx.x + i * kBandThreads;
      if (place >= count) continue;
      const unsigned word = memory_.order[place];
      sources[i] =
          memory_.sources[(word >> kPlaceShift) % kMaxEntries] % kOddKey | (word >> kKeyShift) % 2 * kOddKey;
    }
    __syncthreads();
    constexpr unsigned kAtOnce = 4;
#pragma unroll
    for (unsigned first = 0; first < kEntriesPerThread; first += kAtOnce) {
      if (threadIdx.x + first * kBandThreads >= count) continue;
      Splat splats[kAtOnce];
#pragma unroll
      for (unsigned i = 0; i < kAtOnce; ++i)
        splats[i] = global(memory_.plane.splats)[sample_of(sources[first + i])];
#pragma unroll
      for (unsigned i = 0; i < kAtOnce; ++i) {
        const Splat& splat = splats[i];
        const float weight = sources[first + i] % 2 != 0 ? splat.rows[1] : splat.rows[0];
        const unsigned place = threadIdx.x + (first + i) * kBandThreads;
        const unsigned next_parity = sources[first + i] / kOddKey;  // keys start one before the pixels
        memory_.entries.weights[1 - next_parity][place] = weight * fabsf(splat.left);
        memory_.entries.weights[next_parity][place] = signbit(splat.left) ? 0 : weight * (1 - splat.left);
        memory_.entries.queries[place] = splat.query;
      }
    }
  }

  Memory& memory_;
  const int levels_;
  const Band band_;
  int level_ = 0;
  unsigned position_ = 0;  ///< Among the level's samples.
  Hits& hits_;
};

}  // namespace perceptops::attention_backward
