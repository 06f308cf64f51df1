#pragma once

#include "core/ordered_key.h"

// BlockSort's two ways to give each rank a bucket. A better rank never gets a later one.
namespace perceptops::cuda {

/// Maps the ranks from `low` to `high` onto all buckets but the last, best first. Where floats span many
/// powers of two, most lie in the few largest, so each end of such a range gets a larger share.
class EvenSpread {
 public:
  EvenSpread() = default;
  __device__ EvenSpread(Rank low, Rank high, unsigned buckets) : high_(high) {
    shift_ = max(0, 64 - __clzll(high - low) - 24);  // what is left is exact in a float
    const float span = distance(low) + 1;
    const float scale = __fdividef(static_cast<float>(buckets - 2), span);
    const bool wide = key_of(high) - key_of(low) >= 1U << 28;
    top_end_ = span / 16;
    bottom_start_ = span - top_end_;
    scale_ = wide ? 0.4F * scale : scale;
    end_scale_ = wide ? 0.3F * 16 * scale : 0;
  }
  __device__ unsigned operator()(Rank rank) const {
    const float at = distance(rank);
    const float in_ends = fminf(at, top_end_) + fmaxf(at - bottom_start_, 0);
    return static_cast<unsigned>(fmaf(in_ends, end_scale_, at * scale_));
  }

 private:
  [[nodiscard]] __device__ float distance(Rank rank) const {
    return static_cast<float>(static_cast<unsigned>((high_ - rank) >> shift_));
  }

  Rank high_;
  int shift_;
  float scale_, end_scale_, top_end_, bottom_start_;
};

/// Gives each interval between sorted samples the same number of buckets, but leaves the last bucket empty.
/// Most intervals among ties have one key at both ends, and so spread their ranks by position.
struct SampledSpread {
  const Rank* splitters;  ///< Each interval's upper end. The first is the highest possible rank.
  unsigned intervals;     ///< A power of two.
  unsigned buckets_each;

  __device__ unsigned operator()(Rank rank) const {
    unsigned interval = 0;
#pragma unroll 1
    for (unsigned step = intervals / 2; step > 0; step /= 2)
      interval += splitters[interval + step] >= rank ? step : 0;
    const Rank high = splitters[interval];
    const Rank low = interval + 1 < intervals ? splitters[interval + 1] : 0;
    const float scale = __fdividef(static_cast<float>(buckets_each), static_cast<float>(high - low));
    const auto within = static_cast<unsigned>(static_cast<float>(high - rank) * scale);
    return min(interval * buckets_each + min(within, buckets_each - 1), intervals * buckets_each - 2);
  }
};

}  // namespace perceptops::cuda
