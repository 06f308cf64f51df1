#pragma once

#include "core/scalar.h"
#include "core/workspace.h"
#include "cuda/launch.cuh"
#include "ops/attention/backward/problem.h"

// The gradient without atomics, in two kernels. The first goes by queries, as the forward gather does: it
// makes the gradients of the locations and the weights, and notes where each sample falls. The second goes by
// pixels: a block owns a band of one plane (one head of one image), collects the samples that fall there, and
// writes each pixel's sum. Every sum has a fixed order.
//
// A sample is two entries, one for each of its rows. An entry adds to the pixel of its key and to the next.
namespace perceptops::attention_backward {

// With these a block needs under 64 KB of shared memory, which every GPU has. Two blocks leave an H100's
// multiprocessor half of its L1 cache.
inline constexpr int kBandThreads = 512;
inline constexpr int kBandsPerMultiprocessor = 2;
inline constexpr unsigned kMaxEntries = 4096;
inline constexpr unsigned kMaxBandPixels = 3071;
inline constexpr unsigned kMaxCountedKeys = 1024;  ///< That one pass of the sort tells apart.

/// A block keeps the levels in shared memory, and a level's number takes 5 bits beside a sample's.
inline constexpr int kMaxBandedLevels = 32;
inline constexpr int kPlaneSampleBits = 26;

/// Every band reads all its level's keys, so the cost grows with the square of the picture. On an H100,
/// floating-point atomics are no faster up to 300,000 pixels. Fixed-point ones take three times as long.
inline constexpr int kMaxBandedPixels = 1 << 18;
inline constexpr int kMaxDeterministicBandedPixels = 1 << 20;

/// A warp's lanes hold so many float32 channels.
inline constexpr int kMaxBandedChannels = 128;

/// A query, and a key's last bits. With the coarse key, those tell a band which of its own keys it is.
struct Label {
  static constexpr int kQueryBits = 20;
  static constexpr unsigned kKeys = 1U << (32 - kQueryBits);
  std::uint32_t bits;

  __host__ __device__ static constexpr Label of(unsigned key, unsigned query) {
    return {key << kQueryBits | query};
  }
  [[nodiscard]] __device__ unsigned key() const { return bits >> kQueryBits; }
  [[nodiscard]] __device__ unsigned query() const { return bits % (1U << kQueryBits); }
  [[nodiscard]] __device__ Label moved(unsigned keys) const { return {bits + (keys << kQueryBits)}; }
  friend __device__ bool operator==(Label a, Label b) { return a.bits == b.bits; }
};

/// What a sample adds around its key: the first of its pixels that is on the map.
struct alignas(16) Splat {
  float rows[2];  ///< The weight's share in the key's row, and in the one below.
  float left;     ///< The key's column's share. The next has the rest, or nothing if the sign bit is set.
  Label label;
};

/// The samples by plane, level, query and point.
struct Splats {
  static constexpr int kKeysPerLoad = 8;
  static constexpr unsigned kOffMap = 0x7FFF;

  std::uint16_t* coarse_keys;  ///< Below kOffMap for a sample that is on the map.
  Splat* splats;
  int key_shift;  ///< A coarse key lacks so many of the key's last bits.

  /// A level has room for this many queries, so that its keys start on a whole load.
  __host__ __device__ static unsigned padded_queries(const Problem& p) {
    return ceil_div<unsigned>(p.queries, kKeysPerLoad) * kKeysPerLoad;
  }
};

/// `workspace` has room for an order of the queries. `forced` names a kernel of the forward gather, or none.
void differentiate_samples(const Problem& p, const Splats& splats, std::string_view forced,
                           const cuda::Launcher& launch, Workspace workspace);

struct Cuts;

/// `partial_sums` has the value's shape. It may be grad_value itself.
void sum_bands(const Problem& p, const Splats& splats, const Cuts& cuts, float* partial_sums,
               const cuda::Launcher& launch);

}  // namespace perceptops::attention_backward
