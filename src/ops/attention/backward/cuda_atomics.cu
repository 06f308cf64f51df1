// A few lanes take one head of one query, each for four channels, and go through its samples. The gradients
// of a sample's location and weight are sums over those lanes; the value's is added up with atomics.

#include "ops/attention/backward/cuda_atomics.cuh"

#include <algorithm>
#include <bit>

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "ops/attention/backward/cuda_sums.cuh"
#include "ops/attention/cuda_taps.cuh"

namespace perceptops::attention_backward {
namespace {

using attention::kCorners;
using cuda::kScalar;
using cuda::kVector;

/// Zeros for kOutside. `channels` points into pixel 0, and pixels lie `pixel_bytes` apart.
template <class Channels>
__device__ Channels load_pixel(const std::byte* channels, int pixel, int pixel_bytes) {
  Channels loaded{};
  if (pixel != attention::kOutside)
    loaded = *reinterpret_cast<const Channels*>(channels + std::int64_t{pixel} * pixel_bytes);
  return loaded;
}

constexpr int kThreads = 256;
constexpr int kVectorWidth = 4;

/// A float32 gradient is its own accumulator.
struct Scratch {
  float* floats;
  unsigned long long* fixed;  ///< Ends with FixedSums::largest.

  Scratch(const Problem& p, Workspace& workspace)
      : floats(
            workspace.take<float>(p.deterministic || p.value_type == DType::kFloat32 ? 0 : value_count(p))),
        fixed(workspace.take<unsigned long long>(p.deterministic ? value_count(p) + 1 : 0)) {}
};

__global__ void clear(float* words, std::int64_t count) {
  cuda::await_previous_kernel();
  cuda::fill_zero(words, count, cuda::grid_thread(), cuda::grid_threads());
}

__global__ void find_largest(const void* data, DType dtype, std::int64_t count, unsigned* largest) {
  cuda::await_previous_kernel();
  unsigned bits = 0;
  for (std::int64_t i = cuda::grid_thread(); i < count; i += cuda::grid_threads()) {
    const unsigned magnitude = bits_of(load_float(data, dtype, i)) & ~kSignBit;
    if (magnitude < kInfinityBits) bits = max(bits, magnitude);
  }
  bits = cuda::warp_max(bits);
  if (cuda::lane_index() == 0) atomicMax(largest, bits);
}

template <class T, int kWidth, class Sums>
__global__ __launch_bounds__(kThreads) void differentiate(const __grid_constant__ Problem p, Sums sums,
                                                          int lane_bits, cuda::Divisor heads,
                                                          cuda::Divisor queries) {
  using Channels = cuda::Vector<T, kWidth>;
  cuda::await_previous_kernel();
  sums.prepare();
  const int lanes = 1 << lane_bits;
  const int member = threadIdx.x & (lanes - 1);
  const bool real = cuda::grid_thread() >> lane_bits < row_count(p);  // the others only fill the warp
  const std::int64_t row = real ? cuda::grid_thread() >> lane_bits : 0;
  const auto [query, head] = heads.divide(row);
  const std::int64_t first_value = (queries.divide(query).quotient * p.pixels * p.heads + head) * p.channels;
  const int pixel_values = p.heads * p.channels;
  const T* incoming = static_cast<const T*>(p.grad_output) + row * p.channels;

  std::int64_t index = row * p.samples;
  for (int level_index = 0; level_index < p.levels; ++level_index) {
    const attention::Level level = attention::level_of(p, level_index);
    for (int point = 0; point < points_of(p, level_index); ++point, ++index) {
      const attention::Sample sample = attention::load_sample(p, index);
      const attention::Taps taps(sample, level, p.discrete);
      float dots[kCorners] = {};
      for (int channel = member * kWidth; real && channel < p.channels; channel += lanes * kWidth) {
        const auto gradient = *reinterpret_cast<const Channels*>(incoming + channel);
        const auto* channels =
            reinterpret_cast<const std::byte*>(static_cast<const T*>(p.value) + first_value + channel);
        Channels values[kCorners];
#pragma unroll
        for (int corner = 0; corner < kCorners; ++corner) {
          values[corner] = load_pixel<Channels>(channels, taps.pixels[corner], pixel_values * sizeof(T));
        }
#pragma unroll
        for (int corner = 0; corner < kCorners; ++corner) {
          if (taps.pixels[corner] == attention::kOutside) continue;
          const float share = sample.weight * taps.share_down(corner) * taps.share_across(corner);
          float terms[kWidth];
#pragma unroll
          for (int i = 0; i < kWidth; ++i) {
            terms[i] = share * to_float(gradient.items[i]);
            dots[corner] = fmaf(to_float(gradient.items[i]), to_float(values[corner].items[i]), dots[corner]);
          }
          sums.add(first_value + std::int64_t{taps.pixels[corner]} * pixel_values + channel, terms);
        }
      }

      float sampled = 0;
      float across = 0;
      float down = 0;
#pragma unroll
      for (int corner = 0; corner < kCorners; ++corner) {
        if (taps.pixels[corner] == attention::kOutside) continue;
        const float weighted = sample.weight * dots[corner];
        sampled += dots[corner] * taps.share_down(corner) * taps.share_across(corner);
        across += (corner % 2 != 0 ? weighted : -weighted) * taps.share_down(corner);
        down += (corner / 2 != 0 ? weighted : -weighted) * taps.share_across(corner);
      }
      sampled = cuda::lane_sum(sampled, lanes);
      across = cuda::lane_sum(across, lanes);
      down = cuda::lane_sum(down, lanes);
      if (!real || member != 0) continue;
      store_float(p.grad_weights, p.weight_type, index, sampled);
      store_float(p.grad_locations, p.location_type, 2 * index, across * static_cast<float>(level.width));
      store_float(p.grad_locations, p.location_type, 2 * index + 1, down * static_cast<float>(level.height));
    }
  }
}

template <class Sums>
__global__ void round_sums(Problem p, Sums sums) {
  cuda::await_previous_kernel();
  sums.prepare();
#pragma unroll 4
  for (std::int64_t i = cuda::grid_thread(); i < value_count(p); i += cuda::grid_threads()) {
    store_float(p.grad_value, p.value_type, i, sums[i]);
  }
}

template <class Sums>
void accumulate(const Problem& p, const Sums& sums, bool scalar, const cuda::Launcher& launch) {
  with_float_type(p.value_type, [&]<class T>(T) {
    const bool vectors = !scalar && p.channels % kVectorWidth == 0 && cuda::is_aligned(sums.sums) &&
                         cuda::is_aligned(p.value, kVectorWidth * sizeof(T)) &&
                         cuda::is_aligned(p.grad_output, kVectorWidth * sizeof(T));
    const unsigned lanes =
        std::min<unsigned>(std::bit_ceil<unsigned>(p.channels / (vectors ? kVectorWidth : 1)), cuda::kWarp);
    launch(vectors ? differentiate<T, kVectorWidth, Sums> : differentiate<T, 1, Sums>,
           {ceil_div(row_count(p) * lanes, kThreads), kThreads}, p, sums, std::countr_zero(lanes),
           cuda::Divisor(p.heads), cuda::Divisor(p.queries));
  });
}

}  // namespace

std::size_t atomics_workspace_size(const Problem& p) { return size_of_scratch<Scratch>(p); }

void run_atomics(const Problem& p, const Call& call, const cuda::Launcher& launch) {
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const std::int64_t busy_blocks = ceil_div(std::max(value_count(p), row_count(p) * p.channels), kThreads);
  const cuda::Grid whole_gpu{std::clamp<std::int64_t>(busy_blocks, 1, 8 * launch.multiprocessors()),
                             kThreads};

  if (!p.deterministic) {
    const bool in_place = p.value_type == DType::kFloat32;
    const FloatSums sums{in_place ? static_cast<float*>(p.grad_value) : scratch.floats, launch.hopper()};
    launch(clear, whole_gpu, sums.sums, value_count(p));
    // Atomics that add one number are fastest on neighbouring addresses.
    accumulate(p, sums, call.choice.kernel == kScalar || (!sums.wide && call.choice.kernel != kVector),
               launch);
    if (!in_place) launch(round_sums<FloatSums>, whole_gpu, p, sums);
    return;
  }
  const std::int64_t samples = p.samples;
  const FixedSums sums{scratch.fixed, reinterpret_cast<unsigned*>(scratch.fixed + value_count(p)),
                       static_cast<int>(std::bit_width<std::uint64_t>(p.queries * samples))};
  launch(clear, whole_gpu, reinterpret_cast<float*>(sums.sums), 2 * (value_count(p) + 1));
  launch(find_largest, whole_gpu, p.grad_output, p.value_type, row_count(p) * p.channels, sums.largest);
  launch(find_largest, whole_gpu, p.weights, p.weight_type, row_count(p) * samples, sums.largest + 1);
  accumulate(p, sums, call.choice.kernel != kVector, launch);
  launch(round_sums<FixedSums>, whole_gpu, p, sums);
}

}  // namespace perceptops::attention_backward
