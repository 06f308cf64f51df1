#pragma once

#include "cuda/collectives.cuh"
#include "ops/attention/backward/cuda_cuts.cuh"

// How a block finds the rows of samples that may fall on its band. Every band reads all its level's coarse
// keys, and compares two of them in each word.
namespace perceptops::attention_backward {

/// A pointer that was kept in shared memory.
template <class T>
__device__ T* global(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

/// Pixels of a plane. Its own keys are numbered from the pixel before the first.
struct Band {
  unsigned first;
  unsigned size;
};

/// A row of a sample. The last four bits are in the order in which a load's comparisons give them.
struct Hit {
  static constexpr int kLevelShift = kPlaneSampleBits + 1;
  unsigned bits;

  [[nodiscard]] __device__ unsigned level() const { return bits >> kLevelShift; }
  [[nodiscard]] __device__ unsigned row() const { return bits % 2; }
  [[nodiscard]] __device__ unsigned sample() const {
    return (bits / 2 & ((1U << kPlaneSampleBits) - Splats::kKeysPerLoad)) | (bits & 6) | (bits >> 3 & 1);
  }
};

/// How far a band's samples have been read.
struct alignas(16) Cursor {
  Band band;
  int level = 0;
  unsigned position = 0;  ///< Among the level's samples.
};

/// What the block knows of its plane, in shared memory. In registers it would crowd out the loads in flight.
struct Plane {
  BandLevel levels[kMaxBandedLevels];
  Splats splats;
  unsigned totals[2][cuda::kWarp];  ///< For prefix sums.

  // The first channel in each tensor.
  const std::byte* gradients;
  std::byte* partial_sums;
  std::byte* output;
};

class HitFinder {
  static constexpr int kMasks = 4;  ///< That a thread makes between two barriers.

 public:
  /// A bit for each of a thread's hits. Between rounds, those that did not fit.
  using Masks = unsigned[kMasks];

  __device__ HitFinder(Plane& plane, int levels, Cursor from)
      : plane_(plane), levels_(levels), cursor_(from) {}

  [[nodiscard]] __device__ const Cursor& cursor() const { return cursor_; }

  /// Lists up to kMaxEntries, and tells how many. `resumed` says that the round before has left some in
  /// `masks`.
  __device__ unsigned list(Hit* hits, Masks& masks, bool resumed) {
    auto& [band, level_index, position] = cursor_;
    unsigned filled = 0;
    int turn = 0;
    for (; level_index < levels_; ++level_index, position = 0) {
      const BandLevel level = plane_.levels[level_index];
      if (level.start >= band.first + band.size || level.start + level.pixels <= band.first) continue;
      for (; position < level.samples; position += kMasks * kMaskKeys, resumed = false) {
        if (!resumed) mark(masks, level);
        unsigned count = 0;
#pragma unroll
        for (const unsigned mask : masks) count += __popc(mask);
        const cuda::Prefix prefix = cuda::Team{kBandThreads}.prefix(count, plane_.totals[turn ^= 1]);
        unsigned place = filled + prefix.before;
        const unsigned first = level_index << Hit::kLevelShift |
                               2 * (level.first_sample + position + threadIdx.x * Splats::kKeysPerLoad);
        filled += prefix.total;
#pragma unroll
        for (int i = 0; i < kMasks; ++i) {
#pragma unroll 1
          for (; masks[i] != 0 && place < kMaxEntries; ++place) {
            const unsigned bit = cuda::take_highest_bit(masks[i]);
            hits[place] = {first + i * 2 * kMaskKeys + bit / kBitsPerLoad * (2 * kLoadKeys - kBitsPerLoad) +
                           bit};
          }
        }
        if (filled > kMaxEntries) return kMaxEntries;
      }
    }
    return filled;
  }

 private:
  static constexpr unsigned kLoadKeys = Splats::kKeysPerLoad * kBandThreads;
  static constexpr int kBitsPerLoad = 2 * Splats::kKeysPerLoad;
  static constexpr unsigned kMaskKeys = 2 * kLoadKeys;
  static constexpr unsigned kTopBits = 0x80008000U;

  /// Coarse keys between two bounds. Each half of a word has its top bit free for a comparison's carry.
  struct Range {
    unsigned lowest, highest;

    [[nodiscard]] __device__ unsigned holds(unsigned two_keys) const {
      return (two_keys - lowest) & (highest - two_keys) & kTopBits;
    }
  };

  /// Of the samples that have an entry on the band, so many pixels after their key.
  [[nodiscard]] __device__ Range range_above(unsigned pixels) const {
    const auto before = static_cast<int>(cursor_.band.first - 1 - pixels);
    const auto coarse = [&](int key) { return static_cast<unsigned>(key >> plane_.splats.key_shift); };
    return {coarse(max(before, 0)) * 0x10001U - kTopBits,
            coarse(max(before + static_cast<int>(cursor_.band.size), -1)) * 0x10001U + kTopBits};
  }

  __device__ void mark(Masks& masks, const BandLevel& level) const {
    const unsigned rest = level.samples - cursor_.position;
    if (rest <= kLoadKeys) return mark_loads<1>(masks, level);
    if (rest <= kMasks * kLoadKeys) return mark_loads<kMasks>(masks, level);
    mark_loads<2 * kMasks>(masks, level);
  }

  /// Sets a bit for each row of the samples in so many loads of this thread.
  template <int kLoads>
  __device__ void mark_loads(Masks& masks, const BandLevel& level) const {
    const auto* keys = reinterpret_cast<const uint4*>(global(plane_.splats.coarse_keys) + level.first_sample);
    const unsigned first = cursor_.position / Splats::kKeysPerLoad + threadIdx.x;
    const unsigned last = (level.samples - 1) / Splats::kKeysPerLoad;
    uint4 loaded[kLoads];
#pragma unroll
    for (int j = 0; j < kLoads; ++j) loaded[j] = __ldca(keys + min(first + j * kBandThreads, last));
    __syncwarp();  // The compiler would otherwise put some loads after the first comparisons.
    const Range rows[] = {range_above(0), range_above(level.width)};
    const auto bits_of_load = [&](int j) -> unsigned {
      if (j >= kLoads) return 0;
      unsigned bits = 0;
#pragma unroll
      for (const unsigned two_keys : {loaded[j].x, loaded[j].y, loaded[j].z, loaded[j].w}) {
#pragma unroll
        for (const Range& row : rows) bits = (bits >> 1) + row.holds(two_keys);
      }
      return first + j * kBandThreads <= last ? bits : 0;
    };
    constexpr unsigned kHighBytes = 0x7531;
#pragma unroll
    for (int j = 0; j < 2 * kMasks; j += 2)
      masks[j / 2] = j >= kLoads ? 0 : __byte_perm(bits_of_load(j), bits_of_load(j + 1), kHighBytes);
  }

  Plane& plane_;
  const int levels_;
  Cursor cursor_;
};

}  // namespace perceptops::attention_backward
