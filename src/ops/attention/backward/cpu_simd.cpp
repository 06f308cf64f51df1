#include <algorithm>
#include <vector>

#include "ops/attention/backward/cpu_kernels.h"
#include "ops/attention/cpu_samples.h"

// At each corner, one loop over the channels adds the output's gradient to the pixel's sums and takes its dot
// product with the pixel. A sample's four products give the gradients of its weight and its location.
PERCEPTOPS_BEGIN_SIMD
namespace perceptops::attention_backward {
namespace {

using attention::Corners;
using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;

template <class T>
struct Plane {
  const T* value;
  std::int64_t origin;  ///< The index in `value` of its first pixel.
  std::int64_t stride;
  std::int64_t end;  ///< Of the whole tensor.
  std::int64_t channels;
  float* sums;
  const float* gradient;  ///< The current row of grad_output.
};

/// Returns the dot product.
template <class T>
PERCEPTOPS_SIMD float visit_pixel(const Plane<T>& plane, std::int64_t pixel, float weight) {
  const std::int64_t first = plane.origin + pixel * plane.stride;
  float* sums = plane.sums + pixel * plane.channels;
  Floats dot{};
  std::int64_t at = 0;
  for (; at + kLanes <= plane.channels; at += kLanes) {
    const Floats gradient = cpu::load_floats(plane.gradient + at);
    dot = cpu::multiply_add(gradient, cpu::load_floats(plane.value + first + at), dot);
    cpu::store(sums + at, cpu::multiply_add(gradient, cpu::splat(weight), cpu::load_floats(sums + at)));
  }
  if (at < plane.channels) {
    const Ints used = cpu::lane_numbers() < static_cast<std::int32_t>(plane.channels - at);
    const Floats gradient = cpu::load_floats(plane.gradient + at);
    dot += used ? gradient * cpu::load_floats(plane.value, first + at, plane.end) : Floats{};
    cpu::store(sums + at, cpu::load_floats(sums + at) + (used ? gradient * weight : Floats{}));
  }
  return cpu::fold<cpu::Fold::kSum>(dot);
}

/// The dot products at one corner of each sample; zero outside the map.
template <class T>
PERCEPTOPS_SIMD Floats visit_corner(const Plane<T>& plane, const Corners& corners, int corner) {
  const Ints pixels = corners.pixel(corner);
  const Floats weights = corners.share(corner) * corners.weight;
  std::array<float, kLanes> dots{};
  for (std::uint32_t lanes = cpu::lanes_where(corners.inside(corner)); lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    dots[lane] = visit_pixel(plane, pixels[lane], weights[lane]);
  }
  return cpu::load_floats(dots.data());
}

/// Writes the gradients of `count` samples from `sample` on.
template <class T>
PERCEPTOPS_SIMD void visit_samples(const Problem& p, const Plane<T>& plane, const Corners& corners,
                                   std::int64_t sample, std::int64_t count) {
  Floats by_weight{};
  Floats by_x{};
  Floats by_y{};
  Ints inside{};
  for (int corner = 0; corner < 4; ++corner) {
    const Floats dots = visit_corner(plane, corners, corner);
    by_weight += dots * corners.share(corner);
    by_x += (corner % 2 == 0 ? -dots : dots) * corners.y.share(corner / 2);
    by_y += (corner / 2 == 0 ? -dots : dots) * corners.x.share(corner % 2);
    inside |= corners.inside(corner);
  }
  const Floats weight = inside ? corners.weight : Floats{};
  by_x *= weight * __builtin_convertvector(corners.x.size, Floats);
  by_y *= weight * __builtin_convertvector(corners.y.size, Floats);
  std::array<float, std::size_t{2} * kLanes> pairs{};
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    pairs[2 * lane] = by_x[lane];
    pairs[2 * lane + 1] = by_y[lane];
  }
  cpu::store_floats(p.grad_weights, p.weight_type, sample, by_weight, count);
  for (std::int64_t at = 0; at < 2 * count; at += kLanes) {
    cpu::store_floats(p.grad_locations, p.location_type, 2 * sample + at, cpu::load_floats(&pairs[at]),
                      2 * count - at);
  }
}

template <class T>
void differentiate_typed(const Problem& p, const attention::SampleLevels& levels, std::int64_t index,
                         float* sums) {
  const std::int64_t image = index / p.heads;
  const std::int64_t head = index % p.heads;
  const std::int64_t channels = p.channels;
  const std::int64_t stride = p.heads * channels;
  std::vector<float> gradient(p.queries == 0 ? 0 : channels + kLanes);
  const Plane<T> plane{.value = static_cast<const T*>(p.value),
                       .origin = image * p.pixels * stride + head * channels,
                       .stride = stride,
                       .end = p.batch * p.pixels * stride,
                       .channels = channels,
                       .sums = sums,
                       .gradient = gradient.data()};
  std::fill_n(sums, plane_floats(p), 0.0F);
  attention::GivenSamples<true> samples(p, levels);

  for (std::int64_t query = 0; query < p.queries; ++query) {
    const std::int64_t row = (image * p.queries + query) * p.heads + head;
    for (std::int64_t at = 0; at < channels; at += kLanes) {
      cpu::store(&gradient[at], cpu::load_floats(static_cast<const T*>(p.grad_output), row * channels + at,
                                                 (row + 1) * channels));
    }
    samples.move_to(row);
    for (std::int64_t first = 0; first < levels.samples; first += kLanes) {
      visit_samples(p, plane, samples.corners(first), row * levels.samples + first,
                    std::min<std::int64_t>(kLanes, levels.samples - first));
    }
  }

  for (std::int64_t pixel = 0; pixel < p.pixels && channels > 0; ++pixel) {
    T* out = static_cast<T*>(p.grad_value) + plane.origin + pixel * stride;
    for (std::int64_t at = 0; at < channels; at += kLanes) {
      cpu::store_floats(out + at, cpu::load_floats(sums + pixel * channels + at), channels - at);
    }
  }
}

void differentiate(const Problem& p, const attention::SampleLevels& levels, std::int64_t plane, float* sums) {
  if (p.value_type == DType::kFloat16) return differentiate_typed<Float16>(p, levels, plane, sums);
  if (p.value_type == DType::kBFloat16) return differentiate_typed<BFloat16>(p, levels, plane, sums);
  differentiate_typed<float>(p, levels, plane, sums);
}

}  // namespace
}  // namespace perceptops::attention_backward
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::attention_backward::CpuKernels, attention_backward::differentiate)
