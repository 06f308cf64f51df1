#pragma once

// A few lanes make one head of one query, each for some channels. A lane works out the pixels and weights of
// one sample, and the group then gathers each other's samples in turn. With 32 channels of 16 bits:
//
//   lane            0     1     2     3  |  4     5     6     7  | ... |  28    29    30    31
//   item           <-------- 0 --------> | <-------- 1 --------> | ... | <-------- 7 -------->
//   works out      s+0   s+1   s+2   s+3 | s+0   s+1   s+2   s+3 |         one sample each, into shared
//   memory gathers       0..7  8..15 16..23 24..| 0..7  8..15 16..23 24..         these channels of all four
//   samples
//
// and then s moves on by 4. With few queries the warp is cut into parts, which share out the same items'
// samples and add their sums at the end. With two parts, s moves on by 8:
//
//   lane            0..3     4..7   ...  12..15  ||  16..19   20..23  ...  28..31
//   item             0        1            3     ||    0        1            3
//   samples      <------------ s..s+3 ---------> || <---------- s+4..s+7 --------->
//
// The inner loop has no test: a corner outside the map reads a pixel inside, with weight 0. That is wrong
// only if the pixel is not finite, and then the sum is not either. Such a sum is computed again, with the
// tests.
//
// A Source tells where the samples come from. One is made for each item, and has:
//
//   load(), convert()     a sample's numbers in two steps, so that the load runs one turn ahead
//   kKeptMaps, map_of()   the maps that a block keeps in shared memory, and those past them
//   map_index()           which of them a sample lies on; an empty one for the sample past the last
//   kKeepsAllMaps         a promise that none lies past them
//   place()               the sample in pixels
//   kFused, Weights       whether and how it turns what an item's samples state into weights

#include "ops/attention/cuda_loads.cuh"
#include "ops/attention/forward/cuda_corners.cuh"
#include "ops/attention/forward/cuda_gather.cuh"
#include "ops/attention/softmax.h"

namespace perceptops::attention {

using cuda::kAllLanes;
using cuda::kWarp;

/// An entry of padding after each group, but at most one in eight, keeps a warp's groups in different banks.
inline constexpr int kPaddedLanes = kWarp + kWarp / 8;

/// A warp's samples, one from each lane.
struct Gathers {
  uint2 pixels[kWarp];
  float4 weights[kPaddedLanes];
};

/// The `pixels` of so many samples, for one load.
template <int kSamples>
struct alignas(16) Pairs {
  unsigned starts[kSamples][2];
};

/// By its address in shared memory, which takes one register.
template <class T>
__device__ T* shared_at(unsigned address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

/// Keeps a value in a register. The compiler would rather compute it again, in the inner loop.
__device__ inline unsigned pinned(unsigned value) {
  return __shfl_sync(kAllLanes, value, cuda::lane_index());
}

/// One output value, with every test.
template <class T, bool kFused>
__device__ float exact_sum(const Sampling& p, const T* channel, unsigned row) {
  const Softmax softmax = kFused ? Softmax(p, row, {}) : Softmax();
  std::uint64_t index = std::uint64_t{row} * p.samples;
  float sum = 0;
#pragma unroll 1
  for (int level_index = 0; level_index < p.levels; ++level_index) {
    const Level level = level_of(p, level_index);
#pragma unroll 1
    for (int point = kFused ? points_of(p, level_index) : p.points; point > 0; --point) {
      Sample sample = load_sample(p, index++);
      if constexpr (kFused) {
        locate_sample(p, row / p.heads, level_index, level, sample);
        sample.weight = softmax.weight(sample.weight);
      }
      const Taps taps(sample, level, kFused && p.discrete);
#pragma unroll
      for (int corner = 0; corner < kCorners; ++corner) {
        if (taps.pixels[corner] == kOutside) continue;
        const float value = to_float(channel[std::int64_t{taps.pixels[corner]} * p.heads * p.channels]);
        sum = fmaf(sample.weight * taps.share_down(corner) * taps.share_across(corner), value, sum);
      }
    }
  }
  return sum;
}

/// The item that a lane works on.
struct Task {
  unsigned number;
  unsigned row;                  ///< Of [N*Q*M].
  const std::byte* first_pixel;  ///< The lane's channels in it.
};

/// Adds kInFlight samples, whose pixels and weights lie at these addresses in shared memory.
template <class T, int kWidth, int kInFlight>
__device__ void add_samples(float (&sums)[kWidth], const std::byte* first_pixel,
                            const std::byte* second_pixel, unsigned pixel_bytes, unsigned pixels_address,
                            unsigned weights_address) {
  const auto pairs = *shared_at<Pairs<kInFlight>>(pixels_address);
  Channels<T, kWidth> loaded[kInFlight][kCorners];
#pragma unroll
  for (int j = 0; j < kInFlight; ++j) {
#pragma unroll
    for (int corner = 0; corner < kCorners; ++corner) {
      loaded[j][corner] = *reinterpret_cast<const Channels<T, kWidth>*>(
          advance(corner % 2 == 0 ? first_pixel : second_pixel, pairs.starts[j][corner / 2], pixel_bytes));
    }
  }
#pragma unroll
  for (int j = 0; j < kInFlight; ++j) {
    const float4 four = shared_at<float4>(weights_address)[j];
    const float weights[] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int corner = 0; corner < kCorners; ++corner) loaded[j][corner].add_to(sums, weights[corner]);
  }
}

template <class T>
__device__ T* output_of(const Problem& p, unsigned row, unsigned channel) {
  return static_cast<T*>(p.output) + std::uint64_t{row} * static_cast<unsigned>(p.channels) + channel;
}

/// Tells whether some sum may not be finite.
template <class T, int kWidth>
__device__ bool write_sums(T* output, const float (&sums)[kWidth]) {
  cuda::Vector<T, kWidth> result;
  float all = 0;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    result.items[i] = from_float<T>(sums[i]);
    all = i == 0 ? sums[i] : all + sums[i];
  }
  *reinterpret_cast<cuda::Vector<T, kWidth>*>(output) = result;
  return !isfinite(all);
}

/// Goes through a lane's items again, for the outputs that are not finite. A call in the main loop would cost
/// it registers.
template <class T, int kWidth, bool kFused>
__device__ __noinline__ void repair_sums(const Problem& p, const Plan& plan, unsigned in_tile,
                                         unsigned channel, unsigned written_items) {
  Item item;
  for (unsigned turn = cuda::warp_index();; turn += blockDim.x / kWarp) {
    item.move_to(plan, plan.blocks.divide(blockIdx.x).remainder, turn, in_tile);
    if (__all_sync(kAllLanes, item.number >= plan.items)) return;
    const T* value = static_cast<const T*>(p.value) + item.image * plan.image_bytes / sizeof(T) +
                     item.head * p.channels + channel;
    T* output = output_of<T>(p, item.row(p), channel);
#pragma unroll 1
    for (int i = 0; i < kWidth && item.number < written_items; ++i) {
      if (!isfinite(to_float(output[i])))
        output[i] = from_float<T>(exact_sum<T, kFused>(p, value + i, item.row(p)));
    }
  }
}

template <class T>
constexpr int kMaxThreads = max_gather_threads(sizeof(T));

template <class T, int kWidth, int kInFlight, class Source>
__global__ __launch_bounds__(kMaxThreads<T>, 1) void gather_samples(const __grid_constant__ Problem p,
                                                                    const __grid_constant__ Plan plan) {
  Map* maps = reinterpret_cast<Map*>(cuda::shared_memory());
  const unsigned lane = cuda::lane_index();
  const unsigned group_lanes = plan.group_lanes;
  const unsigned part_lanes = kWarp >> plan.part_bits;
  const unsigned member = lane & (group_lanes - 1);
  const unsigned own_sample = pinned((lane >> (5 - plan.part_bits) << plan.channel_bits) + member);
  const unsigned in_tile = pinned((lane & (part_lanes - 1)) >> plan.channel_bits);
  const unsigned samples = plan.samples;
  const unsigned pixel_bytes = pinned(plan.pixel_bytes + lane) - lane;
  const auto [slab, block] = plan.blocks.divide(blockIdx.x);
  const unsigned wanted_channel = (slab * group_lanes + member) * kWidth;
  const unsigned channel = pinned(min(wanted_channel, p.channels - kWidth));
  const unsigned written_items = pinned(lane < part_lanes && wanted_channel < p.channels ? plan.items : 0);
  Gathers& gathers = reinterpret_cast<Gathers*>(maps + Source::kKeptMaps)[cuda::warp_index()];
  const auto address_of = [](const void* entry) {
    return pinned(static_cast<unsigned>(__cvta_generic_to_shared(entry)));
  };
  const auto padded = [&](unsigned number) { return number + (number >> max(plan.channel_bits, 3)); };
  const unsigned first_map = address_of(maps + lane) - lane * sizeof(Map);
  const unsigned own_pixels = address_of(gathers.pixels + lane);
  const unsigned own_weights = address_of(gathers.weights + padded(lane));
  const unsigned group_pixels = address_of(gathers.pixels + lane - member);
  const unsigned group_weights = address_of(gathers.weights + padded(lane - member));

  // Without an order, the first items need no memory, and so are found before the wait.
  if (plan.order != nullptr) cuda::await_previous_kernel();
  unsigned turn = cuda::warp_index();
  Item next;
  next.move_to(plan, block, turn, in_tile);
  Source source(p, next);
  const auto take_next = [&] {
    const std::byte* image_value = static_cast<const std::byte*>(p.value) + next.image * plan.image_bytes;
    const Task task{next.number, next.row(p),
                    advance(image_value, next.head * p.channels + channel, sizeof(T))};
    turn += blockDim.x / kWarp;
    next.move_to(plan, block, turn, in_tile);
    return task;
  };
  Task task = take_next();
  cuda::await_previous_kernel();
  auto upcoming = source.load(p, plan, min(own_sample, samples - 1));
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < Source::kKeptMaps; i += blockDim.x) maps[i] = Source::map_of(p, i);
  __syncthreads();

  bool spoiled = false;
  for (; __any_sync(kAllLanes, task.number < plan.items); task = take_next()) {
    const std::byte* second_pixel = advance(task.first_pixel, p.pixels > 1, pixel_bytes);
    float sums[kWidth] = {};
    typename Source::Weights weights;

    unsigned done = 0;
    do {
      const auto stated = Source::convert(p, upcoming);
      const float weight = weights.weigh(plan, stated.weight, done == 0, done + own_sample < samples, sums);
      const unsigned map_index = Source::map_index(plan, min(done + own_sample, samples));
      const Map map = Source::kKeepsAllMaps || map_index < Source::kKeptMaps
                          ? shared_at<Map>(first_map)[map_index]
                          : Source::map_of(p, map_index);
      const float2 place = Source::place(p, stated, map);

      // Only now are the last load's registers free. Moving the next one's results would wait for them.
      const unsigned count = min(samples - done, group_lanes);
      done += plan.step;
      if (done >= samples) source = Source(p, next);
      upcoming = source.load(p, plan, min((done < samples ? done : 0) + own_sample, samples - 1));

      const Corners own({place.x, place.y, weight}, map, plan.last_pair);
      __syncwarp();
      *shared_at<uint2>(own_pixels) = own.pixels;
      *shared_at<float4>(own_weights) = own.weights;
      __syncwarp();

      unsigned taken = 0;
#pragma unroll 1
      do {
        add_samples<T, kWidth, kInFlight>(sums, task.first_pixel, second_pixel, pixel_bytes,
                                          group_pixels + taken * sizeof(uint2),
                                          group_weights + taken * sizeof(float4));
        taken += kInFlight;
      } while (taken < count);
    } while (done < samples);

    for (unsigned gap = part_lanes; gap < kWarp; gap *= 2) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums[i] += __shfl_xor_sync(kAllLanes, sums[i], gap);
    }
    weights.finish(plan, sums);
    if (task.number < written_items) spoiled |= write_sums(output_of<T>(p, task.row, channel), sums);
  }
  if (__any_sync(kAllLanes, spoiled))
    repair_sums<T, kWidth, Source::kFused>(p, plan, in_tile, channel, written_items);
}

template <class T, int kWidth, int kInFlight, class Source>
void launch_gather(const Problem& p, const Plan& plan, cuda::Grid grid, const cuda::Launcher& launch) {
  grid.shared_bytes = Source::kKeptMaps * sizeof(Map) + grid.threads / kWarp * sizeof(Gathers);
  launch(gather_samples<T, kWidth, kInFlight, Source>, grid, p, plan);
}

}  // namespace perceptops::attention
