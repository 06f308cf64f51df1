// The gradients of the locations and the weights. Lanes share out items, samples and channels as in the
// forward gather (see attention/cuda_gather_kernel.cuh). For each sample they take the dot products of its
// four pixels with the item's gradient, and the lane that owns the sample turns those into its three
// gradients.

#include "ops/attention/backward/cuda_bands.cuh"
#include "ops/attention/cuda_loads.cuh"
#include "ops/attention/forward/cuda_gather.cuh"

namespace perceptops::attention_backward {
namespace {

using attention::advance;
using attention::kCorners;
using attention::kOutside;
using attention::Plan;
using attention::Taps;
using cuda::kAllLanes;
using cuda::kWarp;

/// A group sums the products of two samples at once.
constexpr int kPair = 2;

/// The most threads that have the registers to load so many samples at once.
template <class T, int kInFlight>
constexpr int kMostThreads = kInFlight == kPair ? attention::max_gather_threads(sizeof(T)) : 512;

struct alignas(16) KeptLevel {
  attention::Level level;
  unsigned points;
  unsigned first_place;  ///< Among a plane's splats, less the level's first sample.
};

/// What a warp's lanes hand each other, for the sample that each owns.
struct Exchange {
  /// Padding after each 8 lanes, or each larger group, keeps the groups in different banks.
  static constexpr int kSlots = kWarp + kPair * (kWarp / 8 - 1);

  uint4 pixels[kSlots];
  float4 dots[kSlots];
};

/// Sums two samples' products over a group of at least four lanes, into `out`. At each step a lane hands half
/// of its numbers to another, and takes over the other half.
__device__ void sum_over_group(const float (&dots)[kPair][kCorners], unsigned group_lanes, float4* out) {
  const auto halve = [](float low, float high, unsigned gap) {
    const bool upper = (threadIdx.x & gap) != 0;
    return (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, gap);
  };
  const auto over_four = [&](const float (&four)[kCorners]) {
    return halve(halve(four[0], four[1], 1), halve(four[2], four[3], 1), 2);
  };
  const float first = over_four(dots[0]);
  const float second = over_four(dots[1]);
  const unsigned member = threadIdx.x & (group_lanes - 1);
  auto* sums = reinterpret_cast<float*>(out);
  if (group_lanes == kCorners) {
    sums[member] = first;
    sums[member + kCorners] = second;
    return;
  }
  float sum = halve(first, second, 4);
#pragma unroll 1
  for (unsigned gap = 8; gap < group_lanes; gap *= 2) sum += __shfl_xor_sync(kAllLanes, sum, gap);
  if (member < 2 * kCorners) sums[member] = sum;
}

__device__ void write_splat(const Splats& out, std::uint64_t place, const Taps& taps, float weight,
                            unsigned query) {
  const auto inside = [&](int corner) { return taps.pixels[corner] != kOutside; };
  const bool left = inside(0) || inside(2);
  const bool right = inside(1) || inside(3);
  const bool top = inside(0) || inside(1);
  const bool bottom = inside(2) || inside(3);
  const float across = left ? 1 - taps.right : taps.right;
  auto key = static_cast<unsigned>(kOutside);
#pragma unroll
  for (const unsigned pixel : taps.pixels) key = min(key, pixel);
  out.coarse_keys[place] = min(key >> out.key_shift, Splats::kOffMap);
  out.splats[place] = {{weight * (top ? 1 - taps.down : taps.down), top && bottom ? weight * taps.down : 0},
                       float_from_bits(bits_of(across) | (left && right ? 0 : kSignBit)),
                       Label::of(key, query)};
}

/// The gradients of a sample's location, in pixels, and of its weight. `inside` has a bit for each corner.
__device__ attention::Sample gradients_of(float4 dots, unsigned inside, float right, float down,
                                          float weight) {
  const auto on_map = [&](float dot, int corner) { return (inside >> corner & 1) != 0 ? dot : 0; };
  const float d[] = {on_map(dots.x, 0), on_map(dots.y, 1), on_map(dots.z, 2), on_map(dots.w, 3)};
  const auto blend = [](float first, float second, float share) {
    return fmaf(second, share, first * (1 - share));
  };
  const float above = blend(d[0], d[1], right);
  const float below = blend(d[2], d[3], right);
  if (inside == 0) weight = 0;
  return {weight * blend(d[1] - d[0], d[3] - d[2], down), weight * (below - above),
          blend(above, below, down)};
}

template <class T>
__device__ void write_gradients(const Problem& p, std::uint64_t index, const attention::Sample& gradients) {
  if (sizeof(T) == 4 || p.location_type == DType::kFloat32) {
    __stcs(static_cast<float2*>(p.grad_locations) + index, float2{gradients.x, gradients.y});
  } else {
    static_cast<cuda::Vector<T, 2>*>(p.grad_locations)[index] = {
        {from_float<T>(gradients.x), from_float<T>(gradients.y)}};
  }
  if (sizeof(T) == 4 || p.weight_type == DType::kFloat32) {
    __stcs(static_cast<float*>(p.grad_weights) + index, gradients.weight);
  } else {
    static_cast<T*>(p.grad_weights)[index] = from_float<T>(gradients.weight);
  }
}

template <class T, int kInFlight>
__global__ __launch_bounds__(kMostThreads<T, kInFlight>,
                             1) void take_dot_products(const __grid_constant__ Problem p,
                                                       const __grid_constant__ Plan plan, const Splats out) {
  constexpr int kWidth = cuda::kPerVector<T>;
  using Channels = attention::Channels<T, kWidth>;
  using Reader = attention::SampleReader<T, true, true>;
  auto* levels = reinterpret_cast<KeptLevel*>(cuda::shared_memory());
  Exchange& exchange = reinterpret_cast<Exchange*>(levels + kMaxBandedLevels)[cuda::warp_index()];
  const unsigned lane = cuda::lane_index();
  const unsigned member = lane & (plan.group_lanes - 1);
  const unsigned own_sample = (lane >> (5 - plan.part_bits) << plan.channel_bits) + member;
  const unsigned in_tile = (lane & ((kWarp >> plan.part_bits) - 1)) >> plan.channel_bits;
  const unsigned channel = min(member * kWidth, p.channels - kWidth);
  const unsigned first_owner = lane - member + kPair * ((lane - member) >> max(plan.channel_bits, 3));
  const unsigned padded_queries = Splats::padded_queries(p);

  cuda::await_previous_kernel();
  unsigned turn = cuda::warp_index();
  attention::Item next;
  next.move_to(plan, blockIdx.x, turn, in_tile);
  auto upcoming =
      Reader(p, std::uint64_t{next.row(p)} * plan.samples).load(p, min(own_sample, plan.samples - 1));
  if (threadIdx.x < p.levels) {
    levels[threadIdx.x] = {level_of(p, threadIdx.x), static_cast<unsigned>(points_of(p, threadIdx.x)),
                           (padded_queries - 1) * first_sample_of(p, threadIdx.x)};
  }
  __syncthreads();

  while (__any_sync(kAllLanes, next.number < plan.items)) {
    const bool real = next.number < plan.items;
    const unsigned row = next.row(p);
    const unsigned plane = next.image * p.heads + next.head;
    const unsigned query = next.query - next.image * p.queries;
    const std::byte* first_pixel =
        advance(static_cast<const std::byte*>(p.value) + next.image * plan.image_bytes,
                next.head * p.channels + channel, sizeof(T));
    Channels packed{};  // a lane past the last channel adds nothing
    if (member * kWidth < p.channels) {
      packed = *reinterpret_cast<const Channels*>(advance(
          static_cast<const std::byte*>(p.grad_output) + channel * sizeof(T), row, p.channels * sizeof(T)));
    }
    turn += blockDim.x / kWarp;
    next.move_to(plan, blockIdx.x, turn, in_tile);

#pragma unroll 1
    for (unsigned done = 0; done < plan.samples; done += plan.step) {
      const unsigned index = min(done + own_sample, plan.samples - 1);
      const bool writes = real && done + own_sample < plan.samples;
      const attention::Sample sample = Reader::convert(p, upcoming);
      const KeptLevel& kept =
          levels[p.uneven ? level_of_sample(p, index) : plan.points.divide(index).quotient];
      const Taps taps(sample, kept.level, p.discrete);
      if (writes) {
        const std::uint64_t place = std::uint64_t{plane} * (padded_queries * plan.samples) +
                                    (kept.first_place + query * kept.points + index);
        write_splat(out, place, taps, sample.weight, query);
        if (query == p.queries - 1) {
#pragma unroll 1
          for (unsigned i = 1; query + i < padded_queries; ++i)
            out.coarse_keys[place + i * kept.points] = Splats::kOffMap;
        }
      }
      unsigned inside = 0;
#pragma unroll
      for (int corner = 0; corner < kCorners; ++corner) inside |= (taps.pixels[corner] != kOutside) << corner;
      // A corner outside reads pixel 0, and its product is dropped.
      exchange.pixels[first_owner + member] = make_uint4(max(taps.pixels[0], 0), max(taps.pixels[1], 0),
                                                         max(taps.pixels[2], 0), max(taps.pixels[3], 0));
      const bool more = done + plan.step < plan.samples;
      upcoming = Reader(p, std::uint64_t{more ? row : next.row(p)} * plan.samples)
                     .load(p, min((more ? done + plan.step : 0) + own_sample, plan.samples - 1));
      __syncwarp();

      float gradient[kWidth];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) gradient[i] = packed[i];
#pragma unroll 1
      for (unsigned taken = 0; taken < min(plan.samples - done, plan.group_lanes); taken += kInFlight) {
        Channels loaded[kInFlight][kCorners];
#pragma unroll
        for (int j = 0; j < kInFlight; ++j) {
          const uint4 four = exchange.pixels[first_owner + taken + j];
          const unsigned pixels[] = {four.x, four.y, four.z, four.w};
#pragma unroll
          for (int corner = 0; corner < kCorners; ++corner)
            loaded[j][corner] =
                *reinterpret_cast<const Channels*>(advance(first_pixel, pixels[corner], plan.pixel_bytes));
        }
#pragma unroll
        for (int first = 0; first < kInFlight; first += kPair) {
          float dots[kPair][kCorners] = {};
#pragma unroll
          for (int j = 0; j < kPair; ++j) {
#pragma unroll
            for (int corner = 0; corner < kCorners; ++corner) {
#pragma unroll
              for (int i = 0; i < kWidth; ++i)
                dots[j][corner] = fmaf(gradient[i], loaded[first + j][corner][i], dots[j][corner]);
            }
          }
          sum_over_group(dots, plan.group_lanes, &exchange.dots[first_owner + taken + first]);
        }
      }
      __syncwarp();
      if (!writes) continue;
      attention::Sample gradients =
          gradients_of(exchange.dots[first_owner + member], inside, taps.right, taps.down, sample.weight);
      gradients.x *= static_cast<float>(kept.level.width);
      gradients.y *= static_cast<float>(kept.level.height);
      write_gradients<T>(p, std::uint64_t{row} * plan.samples + index, gradients);
    }
  }
}

}  // namespace

void differentiate_samples(const Problem& p, const Splats& splats, std::string_view forced,
                           const cuda::Launcher& launch, Workspace workspace) {
  with_float_type(p.value_type, [&]<class T>(T) {
    // With many items to a lane, fewer warps with more loads in flight wait less for memory. With few, the
    // warps that are left out would need a turn of their own.
    constexpr int kDeep = sizeof(T) == 2 ? 2 * kPair : kPair;
    const int lanes = std::max(p.channels / cuda::kPerVector<T>, kCorners);
    const bool deep = forced == attention::kOrdered ||
                      row_count(p) * lanes > std::int64_t{3} * launch.multiprocessors() * cuda::kMaxThreads;
    auto [plan, grid] = plan_gather(p, lanes, deep ? kMostThreads<T, kDeep> : kMostThreads<T, kPair>, forced,
                                    launch, workspace);
    grid.shared_bytes = kMaxBandedLevels * sizeof(KeptLevel) + grid.threads / kWarp * sizeof(Exchange);
    launch(deep ? take_dot_products<T, kDeep> : take_dot_products<T, kPair>, grid, p, plan, splats);
  });
}

}  // namespace perceptops::attention_backward
