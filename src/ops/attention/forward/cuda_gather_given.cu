// The gather for samples whose locations and weights are given.

#include "ops/attention/forward/cuda_gather_kernel.cuh"

namespace perceptops::attention {
namespace {

constexpr int kKeptLevels = kWarp;

/// `kPlain` promises that all three tensors have type T, and that the kept levels are all and an empty one.
template <class T, bool kAligned, bool kPlain>
class GivenSamples {
  using Reader = SampleReader<T, kAligned, !kPlain>;

 public:
  static constexpr bool kFused = false;
  static constexpr unsigned kKeptMaps = kKeptLevels;
  static constexpr bool kKeepsAllMaps = kPlain;

  struct Weights {
    __device__ static float weigh(const Plan& /*plan*/, float weight, bool /*first*/, bool /*real*/,
                                  float* /*sums*/) {
      return weight;
    }
    __device__ static void finish(const Plan& /*plan*/, float* /*sums*/) {}
  };

  __device__ GivenSamples(const Sampling& p, const Item& item)
      : reader_(p, std::uint64_t{item.row(p)} * static_cast<unsigned>(p.samples)) {}

  [[nodiscard]] __device__ auto load(const Sampling& p, const Plan& /*plan*/, unsigned sample) const {
    return reader_.load(p, sample);
  }
  __device__ static Sample convert(const Sampling& p, const typename Reader::Raw& raw) {
    return Reader::convert(p, raw);
  }

  __device__ static Map map_of(const Sampling& p, unsigned level) {
    return Map(level < p.levels ? level_of(p, level) : Level{});
  }
  __device__ static unsigned map_index(const Plan& plan, unsigned sample) {
    return plan.points.divide(sample).quotient;
  }

  __device__ static float2 place(const Sampling& /*p*/, const Sample& sample, const Map& map) {
    return {place_of(sample.x, map.x.size, false), place_of(sample.y, map.y.size, false)};
  }

 private:
  Reader reader_;
};

}  // namespace

void gather(const Problem& p, const Plan& plan, bool vectors, cuda::Grid grid, const cuda::Launcher& launch) {
  const bool plain =
      p.location_type == p.value_type && p.weight_type == p.value_type && p.levels < kKeptLevels;
  with_float_type(p.value_type, [&]<class T>(T) {
    constexpr int kWidth = cuda::kPerVector<T>;
    using Any = GivenSamples<T, true, false>;
    if (!vectors) return launch_gather<T, 1, 2, GivenSamples<T, false, false>>(p, plan, grid, launch);
    if (plan.group_lanes < 4) return launch_gather<T, kWidth, 2, Any>(p, plan, grid, launch);
    if (!plain) return launch_gather<T, kWidth, 4, Any>(p, plan, grid, launch);
    launch_gather<T, kWidth, 4, GivenSamples<T, true, true>>(p, plan, grid, launch);
  });
}

}  // namespace perceptops::attention
