#pragma once

#include <cstdint>

#include "core/scalar.h"

// Reductions and scans over a warp or a team of warps. CUB's need the number of threads at compile time; ours
// depends on the data. Every thread of the warp or block must take part.
namespace perceptops::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = ~0U;

__device__ inline int lane_index() { return threadIdx.x % kWarp; }
__device__ inline int warp_index() { return threadIdx.x / kWarp; }

/// How many of the mask's bits stand below `bit`.
__device__ inline int bits_below(unsigned mask, int bit) { return __popc(mask & ((1U << bit) - 1)); }

/// Clears the highest set bit and gives its number.
__device__ inline unsigned take_highest_bit(unsigned& mask) {
  const unsigned bit = 31 - __clz(mask);
  mask ^= 1U << bit;
  return bit;
}

/// Sums over each run of `lanes` lanes, a power of two, in a fixed order.
template <class T>
__device__ T lane_sum(T value, unsigned lanes = kWarp) {
  for (unsigned step = lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

template <class T>
__device__ T lane_max(T value, unsigned lanes = kWarp) {
  for (unsigned step = lanes / 2; step > 0; step /= 2)
    value = max(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

__device__ inline unsigned warp_sum(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  return lane_sum(value);
#endif
}

__device__ inline unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  return lane_max(value);
#endif
}

/// The sum over this lane and the earlier ones.
__device__ inline unsigned sum_through_lane(unsigned value) {
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) {
    const unsigned earlier = __shfl_up_sync(kAllLanes, value, step);
    if (lane_index() >= step) value += earlier;
  }
  return value;
}

/// What `load()` gives, from one thread for the whole block. L2 serves one address at a time, so a load past
/// L1 by every warp of a grid takes microseconds. A kernel may call this once.
template <class Load>
__device__ auto load_once(const Load& load) {
  __shared__ decltype(load()) value;
  if (threadIdx.x == 0) value = load();
  __syncthreads();
  return value;
}

struct Prefix {
  unsigned before;
  unsigned total;
};

/// A block's first warps. Every warp costs time on the one multiprocessor, so work on few items goes faster
/// with the others idle. They make each call too, for its barrier, and get nothing from it.
///
/// `totals` and `maxima` are shared memory for kWarp entries. A barrier must stand between two uses of one.
struct Team {
  unsigned threads = blockDim.x;

  /// At least this many threads, if the block has them.
  __device__ static Team of(unsigned wanted) {
    return {min((wanted + kWarp - 1) / kWarp * kWarp, blockDim.x)};
  }

  [[nodiscard]] __device__ bool has_me() const { return threadIdx.x < threads; }
  [[nodiscard]] __device__ int warps() const { return threads / kWarp; }

  /// The sum of one value for each warp: over the earlier warps, and over all.
  __device__ Prefix warps_prefix(unsigned warp_total, unsigned* totals) const {
    if (lane_index() == 0) totals[warp_index()] = warp_total;
    __syncthreads();
    if (!has_me()) return {};
    const unsigned each = lane_index() < warps() ? totals[lane_index()] : 0;
    return {warp_sum(lane_index() < warp_index() ? each : 0), warp_sum(each)};
  }

  /// The same for one value for each thread.
  __device__ Prefix prefix(unsigned value, unsigned* totals) const {
    unsigned through = value;
    unsigned warp_total = 0;
    if (has_me()) {
      through = sum_through_lane(value);
      warp_total = warp_sum(value);
    }
    const Prefix of_warps = warps_prefix(warp_total, totals);
    return {of_warps.before + through - value, of_warps.total};
  }

  /// The sum of an array's first `count` values, loaded past L1.
  __device__ unsigned sum(const unsigned* values, unsigned count, unsigned* totals) const {
    unsigned own = 0;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < count; i += 2 * threads) {
      own += load_fresh(values + i) + (i + threads < count ? load_fresh(values + i + threads) : 0);
    }
    return warps_prefix(warp_sum(own), totals).total;
  }

  /// Four maxima at once.
  __device__ uint4 max(uint4 value, uint4* maxima) const {
    const auto over_warp = [](uint4 v) {
      return make_uint4(warp_max(v.x), warp_max(v.y), warp_max(v.z), warp_max(v.w));
    };
    if (has_me()) {
      value = over_warp(value);
      if (lane_index() == 0) maxima[warp_index()] = value;
    }
    __syncthreads();
    if (!has_me()) return {};
    return over_warp(lane_index() < warps() ? maxima[lane_index()] : uint4{});
  }
};

}  // namespace perceptops::cuda
