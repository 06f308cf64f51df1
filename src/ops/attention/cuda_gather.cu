// A few lanes make one head of one query, each for some channels. A lane works out the pixels and weights of
// one sample, and the group then gathers each other's samples in turn.
//
// The inner loop has no test: a corner outside the map reads a pixel inside, with weight 0. That is wrong
// only if the pixel is not finite, and then the sum is NaN. So a NaN sum is computed again, with the tests.

#include "ops/attention/cuda_corners.cuh"
#include "ops/attention/cuda_gather.cuh"
#include "ops/attention/cuda_loads.cuh"

namespace perceptops::attention {
namespace {

using cuda::kAllLanes;
using cuda::kWarp;

/// An entry of padding after each group, but at most one in eight, keeps a warp's groups in different banks.
constexpr int kPaddedLanes = kWarp + kWarp / 8;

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
__device__ unsigned pinned(unsigned value) { return __shfl_sync(kAllLanes, value, cuda::lane_index()); }

/// One output value, with every test.
template <class T>
__device__ __noinline__ float exact_sum(const Sampling& p, const T* channel, std::uint64_t first_sample) {
  float sum = 0;
  for (int level_index = 0; level_index < p.levels; ++level_index) {
    const Level level = level_of(p, level_index);
    for (int point = 0; point < p.points; ++point) {
      const Sample sample = load_sample(p, first_sample++);
      const Taps taps(sample, level);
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

/// A block keeps this many levels in shared memory.
constexpr unsigned kKeptLevels = kWarp;

/// A level past the last is empty.
__device__ Map map_of(const Sampling& p, unsigned index) {
  return Map(index < p.levels ? level_of(p, index) : Level{});
}
__device__ __noinline__ Map far_map(const Sampling& p, unsigned index) { return map_of(p, index); }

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

template <class T, int kWidth>
__device__ void write_sums(const Problem& p, const Task& task, unsigned channel,
                           const float (&sums)[kWidth]) {
  T* output =
      static_cast<T*>(p.output) + std::uint64_t{task.row} * static_cast<unsigned>(p.channels) + channel;
  cuda::Vector<T, kWidth> result;
  bool spoiled = false;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    result.items[i] = from_float<T>(sums[i]);
    spoiled |= sums[i] != sums[i];
  }
  *reinterpret_cast<cuda::Vector<T, kWidth>*>(output) = result;
#pragma unroll 1
  for (int i = 0; spoiled && i < kWidth; ++i) {
    output[i] = from_float<T>(exact_sum(p, reinterpret_cast<const T*>(task.first_pixel) + i,
                                        std::uint64_t{task.row} * p.levels * p.points));
  }
}

template <class T>
constexpr int kMaxThreads = max_gather_threads(sizeof(T));

/// `kPlain` promises that all three tensors have type T, and that the kept levels are all and an empty one.
template <class T, int kWidth, int kInFlight, bool kPlain>
__global__ __launch_bounds__(kMaxThreads<T>, 1) void gather_samples(const __grid_constant__ Problem p,
                                                                    const __grid_constant__ Plan plan) {
  using Reader = SampleReader<T, (kWidth > 1), !kPlain>;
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
  Gathers& gathers = reinterpret_cast<Gathers*>(maps + kKeptLevels)[cuda::warp_index()];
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
  Reader reader(p, std::uint64_t{next.row(p)} * samples);
  const auto take_next = [&] {
    const std::byte* sample_value = static_cast<const std::byte*>(p.value) + next.sample * plan.sample_bytes;
    const Task task{next.number, next.row(p),
                    advance(sample_value, next.head * p.channels + channel, sizeof(T))};
    turn += blockDim.x / kWarp;
    next.move_to(plan, block, turn, in_tile);
    return task;
  };
  Task task = take_next();
  cuda::await_previous_kernel();
  auto upcoming = reader.load(p, min(own_sample, samples - 1));
  if (threadIdx.x < kKeptLevels) maps[threadIdx.x] = map_of(p, threadIdx.x);
  __syncthreads();

  for (; __any_sync(kAllLanes, task.number < plan.items); task = take_next()) {
    const std::byte* second_pixel = advance(task.first_pixel, p.pixels > 1, pixel_bytes);
    float sums[kWidth] = {};

    unsigned done = 0;
    do {
      const Sample sample = Reader::convert(p, upcoming);
      const unsigned level = plan.points.divide(min(done + own_sample, samples)).quotient;
      const unsigned count = min(samples - done, group_lanes);
      done += plan.step;
      if (done >= samples) reader = Reader(p, std::uint64_t{next.row(p)} * samples);
      upcoming = reader.load(p, min((done < samples ? done : 0) + own_sample, samples - 1));

      const Corners own(sample,
                        kPlain || level < kKeptLevels ? shared_at<Map>(first_map)[level] : far_map(p, level),
                        plan.last_pair);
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
    if (task.number < written_items) write_sums<T>(p, task, channel, sums);
  }
}

}  // namespace

void gather(const Problem& p, const Plan& plan, bool vectors, cuda::Grid grid, const cuda::Launcher& launch) {
  grid.shared_bytes = kKeptLevels * sizeof(Map) + grid.threads / kWarp * sizeof(Gathers);
  const bool plain =
      p.location_type == p.value_type && p.weight_type == p.value_type && p.levels < int{kKeptLevels};
  with_float_type(p.value_type, [&]<class T>(T) {
    constexpr int kWidth = cuda::kPerVector<T>;
    if (!vectors) return launch(gather_samples<T, 1, 2, false>, grid, p, plan);
    if (plan.group_lanes < 4) return launch(gather_samples<T, kWidth, 2, false>, grid, p, plan);
    launch(plain ? gather_samples<T, kWidth, 4, true> : gather_samples<T, kWidth, 4, false>, grid, p, plan);
  });
}

}  // namespace perceptops::attention
