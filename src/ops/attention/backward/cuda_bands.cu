// The value's gradient. A block takes one band of a plane, in rounds of as many entries as shared memory
// holds. A pixel's entries lie together there, and a group of lanes, each for some channels, sums them in
// registers. A pixel with many entries gets a whole warp, and a crowded one the whole block. Most bands need
// one round, and then each pixel is written once, in its own type. Otherwise the sums wait in float32 between
// rounds.

#include <algorithm>
#include <bit>
#include <numeric>

#include "cuda/divisor.cuh"
#include "ops/attention/backward/cuda_entries.cuh"
#include "ops/attention/cuda_loads.cuh"

namespace perceptops::attention_backward {
namespace {

using cuda::kAllLanes;
using cuda::kWarp;

/// Blocks take so many planes band by band. Fewer would start a fine level's slow bands late, and with more
/// an encoder's float32 gradients no longer fit an H100's L2.
constexpr int kPlanesTogether = 4;

/// The most entries that a group sums alone, and that a warp does. On an H100, half or twice as many cost an
/// encoder up to 6%, or crowded samples up to three times the time.
constexpr unsigned kMaxGroupEntries = 64;
constexpr unsigned kMaxWarpEntries = 768;

struct Bands {
  Splats splats;
  Cuts cuts;
  float* partial_sums;
  cuda::Divisor heads;
  int lane_bits;  ///< A group has 2^this lanes.
  cuda::Divisor planes_together;
};

struct Memory {
  EntryFinder::Memory finder;
  float warp_sums[kBandWarps][kMaxBandedChannels];
  unsigned bounds[2];

  // The plane's first channel in each tensor.
  const std::byte* gradients;
  std::byte* partial_sums;
  std::byte* output;
};

/// One round's sums, as one lane sees them.
template <class T>
class Round {
 public:
  __device__ Round(const Problem& p, const Bands& bands, Memory& memory, Band band, bool first, bool last)
      : memory_(memory),
        pixels_(band.size),
        lane_bits_(bands.lane_bits),
        first_(first),
        last_(last),
        pixel_values_(p.heads * p.channels) {
    const int wanted_channel = (threadIdx.x & ((1U << lane_bits_) - 1)) * kWidth;
    has_channels_ = wanted_channel < p.channels;
    channel_ = min(wanted_channel, p.channels - kWidth);
    gradients_ = memory.gradients + channel_ * sizeof(T);
    const std::uint64_t origin = std::uint64_t{band.first} * pixel_values_ + channel_;
    output_ = memory.output + origin * sizeof(T);
    partial_sums_ = sizeof(T) == sizeof(float) ? output_ : memory.partial_sums + origin * sizeof(float);
  }

  /// Ends with a barrier.
  __device__ void sum() const {
#pragma unroll 1
    for (unsigned pixel = threadIdx.x >> lane_bits_; pixel < pixels_; pixel += kBandThreads >> lane_bits_) {
      const unsigned count = count_of(pixel);
      if (count > kMaxGroupEntries || (count == 0 && !first_ && !last_)) continue;
      Sums sums;
      add_entries(sums, pixel, 0, 1);
      write(sums, pixel);
    }

    bool crowded = false;
#pragma unroll 1
    for (unsigned base = cuda::warp_index(); base < pixels_; base += kBandThreads) {
      const unsigned own = base + cuda::lane_index() * kBandWarps;
      const unsigned count = own < pixels_ ? count_of(own) : 0;
      crowded |= count > kMaxWarpEntries;
      for (unsigned busy = __ballot_sync(kAllLanes, count > kMaxGroupEntries && count <= kMaxWarpEntries);
           busy != 0;) {
        const unsigned pixel = base + cuda::take_highest_bit(busy) * kBandWarps;
        Sums sums;
        add_entries(sums, pixel, cuda::lane_index() >> lane_bits_, kWarp >> lane_bits_);
        sum_over_warp(sums);
        if (cuda::lane_index() >> lane_bits_ == 0) write(sums, pixel);
      }
    }
    if (!__syncthreads_or(crowded)) return;

#pragma unroll 1
    for (unsigned base = 0; base < pixels_; base += kWarp) {
      const unsigned own = base + cuda::lane_index();
      for (unsigned busy = __ballot_sync(kAllLanes, own < pixels_ && count_of(own) > kMaxWarpEntries);
           busy != 0;)
        sum_with_block(base + cuda::take_highest_bit(busy));
    }
    __syncthreads();
  }

 private:
  static constexpr int kWidth = cuda::kPerVector<T>;
  using Channels = attention::Channels<T, kWidth>;
  using Sums = float[kWidth];
  struct alignas(16) Floats {
    Sums items;
  };

  [[nodiscard]] __device__ unsigned count_of(unsigned pixel) const {
    return memory_.finder.starts[pixel + 2] - memory_.finder.starts[pixel];
  }

  /// This lane's channels of a pixel or a query, from those of the first.
  template <class Item>
  __device__ Item& at(const std::byte* first, unsigned index) const {
    const std::byte* address = attention::advance(first, index, pixel_values_ * (sizeof(Item) / kWidth));
    return *reinterpret_cast<Item*>(const_cast<std::byte*>(address));
  }

  /// Sums one of so many parts of a pixel's entries. The first part starts from the earlier rounds' sums.
  __device__ void add_entries(Sums& sums, unsigned pixel, unsigned part, unsigned parts) const {
    Floats earlier{};
    if (!first_ && part == 0) earlier = at<Floats>(partial_sums_, pixel);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] = earlier.items[i];

    const Entries& entries = memory_.finder.entries;
    const float* own_weights = entries.weights[pixel % 2];
    const unsigned end = memory_.finder.starts[pixel + 2];
    // A weight of 0 may stand for a pixel that the sample does not touch, and no NaN may reach that. So
    // nothing is loaded for it, and it multiplies what this pixel has met before.
    Channels loaded[kEntriesInFlight] = {};
#pragma unroll 1
    for (unsigned first = memory_.finder.starts[pixel] + part * kEntriesInFlight; first < end;
         first += kEntriesInFlight * parts) {
      float weights[kEntriesInFlight];
#pragma unroll
      for (int j = 0; j < kEntriesInFlight; ++j) {
        const float weight = own_weights[first + j];
        const unsigned query = entries.queries[first + j];
        weights[j] = j == 0 || j < static_cast<int>(end - first) ? weight : 0;
        if (weights[j] != 0) loaded[j] = at<Channels>(gradients_, query);
      }
#pragma unroll
      for (int j = 0; j < kEntriesInFlight; ++j) {
        // For float32 the test costs more than it spares.
        if (sizeof(T) == 2 && j > 0 && first + j >= end) break;
        loaded[j].add_to(sums, weights[j]);
      }
    }
  }

  __device__ void sum_over_warp(Sums& sums) const {
#pragma unroll 1
    for (unsigned gap = 1U << lane_bits_; gap < kWarp; gap *= 2) {
#pragma unroll
      for (float& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, gap);
    }
  }

  __device__ void sum_with_block(unsigned pixel) const {
    Sums sums;
    add_entries(sums, pixel, threadIdx.x >> lane_bits_, kBandThreads >> lane_bits_);
    sum_over_warp(sums);
    if (cuda::lane_index() >> lane_bits_ == 0 && has_channels_) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) memory_.warp_sums[cuda::warp_index()][channel_ + i] = sums[i];
    }
    __syncthreads();
    if (threadIdx.x >> lane_bits_ == 0) {
#pragma unroll 1
      for (int warp = 1; warp < kBandWarps; ++warp) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) sums[i] += memory_.warp_sums[warp][channel_ + i];
      }
      write(sums, pixel);
    }
    __syncthreads();
  }

  __device__ void write(const Sums& sums, unsigned pixel) const {
    if (!has_channels_) return;
    if (last_ || sizeof(T) == 4) {
      cuda::Vector<T> rounded;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) rounded.items[i] = from_float<T>(sums[i]);
      at<cuda::Vector<T>>(output_, pixel) = rounded;
    } else {
      Floats partial;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) partial.items[i] = sums[i];
      at<Floats>(partial_sums_, pixel) = partial;
    }
  }

  Memory& memory_;
  unsigned pixels_;
  int lane_bits_;
  bool first_, last_, has_channels_;
  unsigned pixel_values_;
  unsigned channel_;
  const std::byte* gradients_;
  std::byte* partial_sums_;
  std::byte* output_;
};

template <class T>
__global__ __launch_bounds__(kBandThreads,
                             kBandsPerMultiprocessor) void sum_band(const __grid_constant__ Problem p,
                                                                    const __grid_constant__ Bands bands) {
  auto& memory = *reinterpret_cast<Memory*>(cuda::shared_memory());
  const unsigned count = bands.cuts.bands.narrow();
  const auto [group_band, member] = bands.planes_together.divide(blockIdx.x);
  const auto [group, band] = bands.cuts.bands.divide(group_band);
  // The last planes go first, since their splats are still in L2.
  const unsigned plane = p.batch * p.heads - 1 - (group * bands.planes_together.narrow() + member);
  const auto [image, head] = bands.heads.divide(plane);
  const unsigned padded_queries = Splats::padded_queries(p);

  if (threadIdx.x == kWarp) {
    const std::uint64_t first_splat = std::uint64_t{plane} * (padded_queries * p.samples);
    const auto origin = [&](std::int64_t places) { return (image * places * p.heads + head) * p.channels; };
    memory.finder.plane = {bands.splats.keys + first_splat, bands.splats.splats + first_splat};
    memory.gradients =
        reinterpret_cast<const std::byte*>(static_cast<const T*>(p.grad_output) + origin(p.queries));
    memory.partial_sums = reinterpret_cast<std::byte*>(bands.partial_sums + origin(p.pixels));
    memory.output = reinterpret_cast<std::byte*>(static_cast<T*>(p.grad_value) + origin(p.pixels));
  }
  cuda::await_previous_kernel();
  const unsigned* cuts =
      bands.cuts.pixels == nullptr ? nullptr : bands.cuts.pixels + plane * (count + 1) + band;
  const unsigned side = cuda::warp_index();
  const unsigned stated = side < 2 && cuts != nullptr ? cuts[side] : kEvenCut;
  load_levels(p, memory.finder.levels);
  if (side < 2) {
    const unsigned cut = stated != kEvenCut ? stated : even_cut(p, memory.finder.levels, band + side, count);
    if (cuda::lane_index() == 0) memory.bounds[side] = cut;
  }
  __syncthreads();

  for (unsigned first = memory.bounds[0]; first < memory.bounds[1]; first += kMaxBandPixels) {
    const Band piece{first, min(memory.bounds[1] - first, kMaxBandPixels)};
    EntryFinder::Hits hits;
    EntryFinder finder(memory.finder, hits, p.levels, piece);
    for (bool is_first = true; !finder.done(); is_first = false) {
      finder.find_next(is_first);
      Round<T>(p, bands, memory, piece, is_first, finder.done()).sum();
    }
  }
}

}  // namespace

void sum_bands(const Problem& p, const Splats& splats, const Cuts& cuts, float* partial_sums,
               const cuda::Launcher& launch) {
  with_float_type(p.value_type, [&]<class T>(T) {
    const int lane_bits = std::countr_zero(std::bit_ceil<unsigned>(p.channels / cuda::kPerVector<T>));
    launch(sum_band<T>, {p.batch * p.heads * cuts.bands.value(), kBandThreads, sizeof(Memory)}, p,
           {splats, cuts, partial_sums, cuda::Divisor(p.heads), lane_bits,
            cuda::Divisor(std::gcd(p.heads, kPlanesTogether))});
  });
}

}  // namespace perceptops::attention_backward
