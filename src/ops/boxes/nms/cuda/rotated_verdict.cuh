#pragma once

#include "ops/boxes/geometry/measure.h"

// One block compares an image's boxes, so the length of a comparison is the time of the call. Estimates, from
// the GPU's quick and rough instructions, settle all pairs but those near the threshold.
namespace perceptops::rotated_nms {

/// Several times the error of an estimate and of the measure together, so both devices give one verdict.
inline constexpr float kDoubt = 5e-4F;

/// A lead is positive where the measure passes the threshold. This one compares Bhattacharyya coefficients.
__device__ inline float probiou_lead(const rotated::Box& a, const rotated::Box& b, float iou) {
  constexpr float kEpsilon = rotated::kProbIouEpsilon;
  const auto [own, excess, offset] = rotated::gaussians_of(a, b);
  const float likeness = __expf(-__fdividef(offset, 48 * (own + excess + kEpsilon))) *
                         rsqrtf(__fdividef(own + excess, own + kEpsilon) + kEpsilon);
  return likeness - iou * (2 - iou);
}

__device__ inline float iou_lead(const rotated::Box& a, const rotated::Box& b, float iou) {
  using rotated::shared_length;
  const rotated::Sight<float> seen = rotated::sight_of(a, b);
  if (!rotated::meet(a, b, seen)) return -1;
  const float height = shared_length(a.height, b.height, b.z - a.z);
  const float sizes = a.length * a.width * a.height + b.length * b.width * b.height;
  const auto lead_of = [&](float area) { return __fdividef(area * height, sizes - area * height) - iou; };

  // A smaller copy of b that follows a's axes fits inside b. That is enough to catch most duplicates.
  const float cos = fmaxf(seen.cos, seen.sin);
  const float sin = fminf(seen.cos, seen.sin);
  const float scale = fminf(__fdividef(b.length, b.length * cos + b.width * sin),
                            __fdividef(b.width, b.length * sin + b.width * cos));
  const bool turned = seen.sin > seen.cos;
  const float least = lead_of(shared_length(a.length, scale * (turned ? b.width : b.length), seen.x / 2) *
                              shared_length(a.width, scale * (turned ? b.length : b.width), seen.y / 2));
  if (least > kDoubt) return least;

  const auto per = [](float value) { return __fdividef(1, fmaxf(value, rotated::kLeastSine)); };
  return lead_of(rotated::shared_area(a, b, seen, per(seen.cos), per(seen.sin)));
}

/// Rare, and out of line so that the kernel stays short.
__device__ __noinline__ inline float measure_rows(Overlap overlap, rotated::Row a, rotated::Row b) {
  return rotated::measure(overlap, rotated::make_box(a, overlap), rotated::make_box(b, overlap));
}

__device__ inline bool reaches(Overlap overlap, const rotated::Box& a, const rotated::Box& b, float iou) {
  // Near 1, the square root in ProbIoU magnifies an error.
  if (a.delicate + b.delicate == 0 && iou < 0.99F) [[likely]] {
    const float lead = overlap == Overlap::kProbIou ? probiou_lead(a, b, iou) : iou_lead(a, b, iou);
    if (fabsf(lead) > kDoubt) [[likely]] {
      return lead > 0;
    }
  }
  const float measured = measure_rows(overlap, rotated::row_of(a), rotated::row_of(b));
  return measured > 0 && measured >= iou;
}

}  // namespace perceptops::rotated_nms
