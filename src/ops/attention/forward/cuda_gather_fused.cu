// The gather for samples that are made from reference points, offsets and logits.

#include <cfloat>

#include "ops/attention/forward/cuda_gather_kernel.cuh"

namespace perceptops::attention {
namespace {

/// Each sample has a map of its own, so uneven levels cost nothing. Models have up to 32 samples.
constexpr int kKeptSamples = 48;

/// A softmax in one pass. The weights are powers of e, and the sums are divided by their total at the end.
class RunningSoftmax {
 public:
  /// A lane past the last sample is not `real`, and repeats that sample's logit.
  template <int kWidth>
  __device__ float weigh(const Plan& plan, float logit, bool first, bool real, float (&sums)[kWidth]) {
    const auto is_far = [&](float x) { return x - shift_ > kHeadroom || (first && x < -kHeadroom); };
    if (__any_sync(kAllLanes, is_far(logit))) {
      // Only an item's own logits move its shift, or its rounding would depend on its neighbours. The shift
      // stays finite, so that a logit of minus infinity has weight 0.
      const float largest =
          over_item(plan, fmaxf(logit, -FLT_MAX), [](float a, float b) { return fmaxf(a, b); });
      if (is_far(largest)) {
        const float factor = first ? 0 : power_of_e(shift_ - largest);
        shift_ = largest;
        total_ *= factor;
#pragma unroll
        for (float& sum : sums) sum *= factor;
      }
    }
    const float weight = power_of_e(logit - shift_);
    if (real) total_ += weight;
    return weight;
  }

  template <int kWidth>
  __device__ void finish(const Plan& plan, float (&sums)[kWidth]) const {
    const float inverse = __fdividef(1, over_item(plan, total_, [](float a, float b) { return a + b; }));
#pragma unroll
    for (float& sum : sums) sum *= inverse;
  }

 private:
  /// How far a logit may be from the shift. Most rows then never move it, and the largest weights are
  /// still within 4 units in the last place.
  static constexpr float kHeadroom = 6;

  __device__ static float power_of_e(float x) {
    float power = 0;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504F));
    return power;
  }

  template <class Combine>
  __device__ static float over_item(const Plan& plan, float value, const Combine& combine) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, 1));
#pragma unroll 1
    for (unsigned gaps = plan.item_gaps; gaps != 0; gaps &= gaps - 1)
      value = combine(value, __shfl_xor_sync(kAllLanes, value, gaps & -gaps));
    return value;
  }

  float shift_ = 0;
  float total_ = 0;
};

/// The last two promise float32 references of that kind, offsets and logits of the value's type, bilinear
/// samples that all have a kept map, and even levels unless one reference serves all.
enum class Form : std::uint8_t { kAny, kPoints, kBoxes };

template <class T, bool kAligned, Form kForm>
class SamplesFromOffsets {
  static constexpr bool kAny = kForm == Form::kAny;
  using Reader = SampleReader<T, kAligned, kAny>;
  using Pair = RawPair<T, kAligned>;

 public:
  static constexpr bool kFused = true;
  static constexpr unsigned kKeptMaps = kKeptSamples;
  static constexpr bool kKeepsAllMaps = !kAny;
  using Weights = RunningSoftmax;

  struct Raw {
    typename Reader::Raw sample;
    Pair centre, size;
  };
  struct Stated : Sample {
    float2 centre, size;
  };

  __device__ SamplesFromOffsets(const Sampling& p, const Item& item)
      : reader_(p, std::uint64_t{item.row(p)} * static_cast<unsigned>(p.samples)),
        first_reference_(item.query * p.references.levels) {}

  [[nodiscard]] __device__ Raw load(const Sampling& p, const Plan& plan, unsigned sample) const {
    const auto* pairs = static_cast<const std::byte*>(p.references.points);
    const unsigned reference = first_reference_ + (kAny && p.uneven && p.references.levels > 1
                                                       ? level_of_sample(p, sample)
                                                       : plan.reference_samples.divide(sample).quotient);
    Raw raw{reader_.load(p, sample), Pair(pairs, boxes(p) ? 2 * reference : reference, wide(p)), {}};
    if (boxes(p)) raw.size = Pair(pairs, 2 * reference + 1, wide(p));
    return raw;
  }
  __device__ static Stated convert(const Sampling& p, const Raw& raw) {
    return {Reader::convert(p, raw.sample), raw.centre.convert(wide(p)), raw.size.convert(wide(p))};
  }

  __device__ static Map map_of(const Sampling& p, unsigned sample) {
    if (sample >= p.samples) return Map(Level{});
    const int level = level_of_sample(p, sample);
    Map map(level_of(p, level));
    map.points = static_cast<float>(points_of(p, level));
    map.stretch = __fdividef(p.references.offset_scale, map.points);
    return map;
  }
  __device__ static unsigned map_index(const Plan& /*plan*/, unsigned sample) { return sample; }

  __device__ static float2 place(const Sampling& p, const Stated& stated, const Map& map) {
    const auto along = [&](Anchor anchor, float offset, float extent) {
      // Only the choice of a pixel must round as the CPU does. The others need no division.
      if (kAny && p.discrete)
        return nearest_pixel(locate(p.references, anchor, offset, extent, map.points), extent);
      if (boxes(p)) return place_of(fmaf(offset * map.stretch, anchor.size, anchor.centre), extent, false);
      return place_of(anchor.centre, extent, false) + offset;
    };
    return {along({stated.centre.x, stated.size.x}, stated.x, map.x.size),
            along({stated.centre.y, stated.size.y}, stated.y, map.y.size)};
  }

 private:
  __device__ static bool boxes(const Sampling& p) {
    return kAny ? p.references.boxes : kForm == Form::kBoxes;
  }
  __device__ static bool wide(const Sampling& p) {
    return !kAny || sizeof(T) == 4 || p.references.type == DType::kFloat32;
  }

  Reader reader_;
  unsigned first_reference_;
};

Form form_of(const Problem& p) {
  const References& references = p.references;
  const bool usual = references.type == DType::kFloat32 && p.location_type == p.value_type &&
                     p.weight_type == p.value_type && !p.discrete && p.samples < kKeptSamples &&
                     (!p.uneven || references.levels == 1);
  if (!usual) return Form::kAny;
  return references.boxes ? Form::kBoxes : Form::kPoints;
}

}  // namespace

void gather_fused(const Problem& p, const Plan& plan, bool vectors, cuda::Grid grid,
                  const cuda::Launcher& launch) {
  with_float_type(p.value_type, [&]<class T>(T) {
    constexpr int kWidth = cuda::kPerVector<T>;
    using Any = SamplesFromOffsets<T, true, Form::kAny>;
    if (!vectors)
      return launch_gather<T, 1, 2, SamplesFromOffsets<T, false, Form::kAny>>(p, plan, grid, launch);
    if (plan.group_lanes < 4) return launch_gather<T, kWidth, 2, Any>(p, plan, grid, launch);
    if (form_of(p) == Form::kAny) return launch_gather<T, kWidth, 4, Any>(p, plan, grid, launch);
    if (form_of(p) == Form::kBoxes)
      return launch_gather<T, kWidth, 4, SamplesFromOffsets<T, true, Form::kBoxes>>(p, plan, grid, launch);
    launch_gather<T, kWidth, 4, SamplesFromOffsets<T, true, Form::kPoints>>(p, plan, grid, launch);
  });
}

}  // namespace perceptops::attention
