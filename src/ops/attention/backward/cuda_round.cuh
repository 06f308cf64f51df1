#pragma once

#include <bit>

#include "ops/attention/backward/cuda_entries.cuh"
#include "ops/attention/cuda_loads.cuh"

// How a block sums a round's entries. A pixel's lie together in shared memory, and a group of lanes, each for
// some channels, sums them in registers. A pixel with many entries gets a whole warp, and a crowded one the
// whole block. Most bands need one round, and then each pixel is written once, in its own type. Otherwise the
// sums wait in float32 between rounds.
namespace perceptops::attention_backward {

struct Progress {
  Cursor cursor;
  bool first_round, last_round;
};

struct RoundMemory : EntrySorter::Memory {
  float warp_sums[kBandWarps][kMaxBandedChannels];
  Progress progress;
};

/// One round's sums, as one lane sees them.
template <class T>
class Round {
 public:
  __device__ Round(const Problem& p, const Plane& plane, RoundMemory& memory)
      : memory_(memory), plane_(plane), pixel_bytes_(p.heads * p.channels * sizeof(T)) {
    lane_bits_ = 32 - __clz(p.channels / kWidth - 1);
    has_channels_ = wanted_channel() < p.channels;
    channel_bytes_ = min(wanted_channel(), p.channels - kWidth) * sizeof(T);
    gradients_ = plane.gradients + channel_bytes_;
  }

  /// Ends with a barrier.
  __device__ void sum() const {
    using cuda::kAllLanes;
    using cuda::kWarp;
    const unsigned pixels = progress().cursor.band.size;
    if (progress().first_round && progress().last_round) {
      sum_with_groups<true>(pixels);
    } else {
      sum_with_groups<false>(pixels);
    }

    bool crowded = false;
#pragma unroll 1
    for (unsigned base = cuda::warp_index(); base < pixels; base += kBandThreads) {
      const unsigned own = base + cuda::lane_index() * kBandWarps;
      const int count = own < pixels ? count_of(own) : 0;
      crowded |= count > kMaxWarpEntries;
      for (unsigned busy = __ballot_sync(kAllLanes, count > kMaxGroupEntries && count <= kMaxWarpEntries);
           busy != 0;) {
        const unsigned pixel = base + cuda::take_highest_bit(busy) * kBandWarps;
        const Sums sums = sum_with_warp(pixel, cuda::lane_index() >> lane_bits_, kWarp >> lane_bits_);
        if (cuda::lane_index() >> lane_bits_ == 0) write(sums, pixel);
      }
    }
    if (!__syncthreads_or(crowded)) return;

#pragma unroll 1
    for (unsigned base = 0; base < pixels; base += kWarp) {
      const unsigned own = base + cuda::lane_index();
      for (unsigned busy = __ballot_sync(kAllLanes, own < pixels && count_of(own) > kMaxWarpEntries);
           busy != 0;)
        sum_with_block(base + cuda::take_highest_bit(busy));
    }
    __syncthreads();
  }

 private:
  static constexpr int kWidth = cuda::kPerVector<T>;
  using Channels = attention::Channels<T, kWidth>;
  struct alignas(16) Sums {
    float items[kWidth];
  };

  /// The most entries that a group sums alone, and that a warp does. On an H100, half or twice as many cost
  /// an encoder up to 6%, or crowded samples up to three times the time.
  static constexpr int kMaxGroupEntries = 64;
  static constexpr int kMaxWarpEntries = 768;

  [[nodiscard]] __device__ const Progress& progress() const { return memory_.progress; }

  [[nodiscard]] __device__ int wanted_channel() const {
    return (threadIdx.x & ((1U << lane_bits_) - 1)) * kWidth;
  }

  [[nodiscard]] __device__ int count_of(unsigned pixel) const {
    return memory_.starts[pixel + 2] - memory_.starts[pixel];
  }

  /// This lane's channels of one of the band's pixels.
  template <class Item>
  __device__ Item* at(const std::byte* tensor, unsigned pixel) const {
    constexpr unsigned kScale = sizeof(Item) / cuda::kVectorBytes;
    const std::byte* address = attention::advance(
        tensor + channel_bytes_ * kScale, progress().cursor.band.first + pixel, pixel_bytes_ * kScale);
    return reinterpret_cast<Item*>(const_cast<std::byte*>(address));
  }

  [[nodiscard]] __device__ Sums earlier(unsigned pixel) const {
    return progress().first_round ? Sums{} : *at<Sums>(plane_.partial_sums, pixel);
  }

  __device__ static uint4 rounded(const Sums& sums) {
    cuda::Vector<T> result;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) result.items[i] = from_float<T>(sums.items[i]);
    return std::bit_cast<uint4>(result);
  }

  __device__ void write(const Sums& sums, unsigned pixel) const {
    if (!has_channels_) return;
    if (progress().last_round || sizeof(T) == sizeof(float)) {
      *at<uint4>(plane_.output, pixel) = rounded(sums);
    } else {
      *at<Sums>(plane_.partial_sums, pixel) = sums;
    }
  }

  /// With few queries a pixel has about one entry, so the only round of a band gets the shortest loop.
  template <bool kOnlyRound>
  __device__ void sum_with_groups(unsigned pixels) const {
    if (!has_channels_) return;
    const auto* output = reinterpret_cast<const std::byte*>(at<uint4>(plane_.output, 0));
    const bool skips_empty = !kOnlyRound && !progress().first_round && !progress().last_round;
    const float* weights = memory_.entries.weights[(threadIdx.x >> lane_bits_) % 2];
#pragma unroll 1
    for (unsigned pixel = threadIdx.x >> lane_bits_; pixel < pixels; pixel += kBandThreads >> lane_bits_) {
      const int count = count_of(pixel);
      if (count > kMaxGroupEntries || (count == 0 && skips_empty)) continue;
      Sums sums = kOnlyRound ? Sums{} : earlier(pixel);
      add_entries(sums, weights, memory_.starts[pixel], count, kEntriesInFlight);
      if constexpr (kOnlyRound) {
        const std::byte* address = attention::advance(output, pixel, pixel_bytes_);
        __stcs(reinterpret_cast<uint4*>(const_cast<std::byte*>(address)), rounded(sums));
      } else {
        write(sums, pixel);
      }
    }
  }

  /// Each group sums one of so many parts of a pixel's entries, and then gets the sum over its warp.
  [[nodiscard]] __device__ Sums sum_with_warp(unsigned pixel, unsigned part, unsigned parts) const {
    Sums sums = part == 0 ? earlier(pixel) : Sums{};
    const int skipped = part * kEntriesInFlight;
    add_entries(sums, memory_.entries.weights[pixel % 2], memory_.starts[pixel] + skipped,
                count_of(pixel) - skipped, parts * kEntriesInFlight);
#pragma unroll 1
    for (unsigned gap = 1U << lane_bits_; gap < cuda::kWarp; gap *= 2) {
#pragma unroll
      for (float& sum : sums.items) sum += __shfl_xor_sync(cuda::kAllLanes, sum, gap);
    }
    return sums;
  }

  __device__ void sum_with_block(unsigned pixel) const {
    Sums sums = sum_with_warp(pixel, threadIdx.x >> lane_bits_, kBandThreads >> lane_bits_);
    const bool leads = cuda::lane_index() >> lane_bits_ == 0 && has_channels_;
    if (leads) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i)
        memory_.warp_sums[cuda::warp_index()][wanted_channel() + i] = sums.items[i];
    }
    __syncthreads();
    if (leads && cuda::warp_index() == 0) {
#pragma unroll 1
      for (int warp = 1; warp < kBandWarps; ++warp) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) sums.items[i] += memory_.warp_sums[warp][wanted_channel() + i];
      }
      write(sums, pixel);
    }
    __syncthreads();
  }

  /// Of so many entries from `first` on, takes kEntriesInFlight in every `stride`.
  __device__ void add_entries(Sums& sums, const float* weights, unsigned first, int count, int stride) const {
    // Volatile, or each would be read only after its weight has been tested.
    const volatile Label* labels = memory_.entries.labels + first;
    weights += first;
    // A weight of 0 may stand for a pixel that the sample does not touch, and no NaN may reach that. So
    // nothing is loaded for it, and it multiplies what this pixel has met before.
    Channels loaded[kEntriesInFlight] = {};
#pragma unroll 1
    for (; count > 0; count -= stride, labels += stride, weights += stride) {
      float own[kEntriesInFlight];
      unsigned queries[kEntriesInFlight];
#pragma unroll
      for (int j = 0; j < kEntriesInFlight; ++j) {
        const float weight = weights[j];
        own[j] = j == 0 || j < count ? weight : 0;
        queries[j] = Label{labels[j].bits}.query();
      }
#pragma unroll
      for (int j = 0; j < kEntriesInFlight; ++j) {
        if (own[j] != 0)
          loaded[j] =
              *reinterpret_cast<const Channels*>(attention::advance(gradients_, queries[j], pixel_bytes_));
      }
#pragma unroll
      for (int j = 0; j < kEntriesInFlight; ++j) {
        // For float32 the test costs more than it spares.
        if (sizeof(T) == 2 && j > 0 && j >= count) break;
        loaded[j].add_to(sums.items, own[j]);
      }
    }
  }

  RoundMemory& memory_;
  const Plane& plane_;
  unsigned pixel_bytes_;
  int lane_bits_;  ///< A group has 2^this lanes.
  bool has_channels_;
  unsigned channel_bytes_;
  const std::byte* gradients_;
};

}  // namespace perceptops::attention_backward
