#include "ops/pictures/cpu_bytes.h"
#include "ops/pictures/masks/cpu_kernels.h"

// These are bounded() and blend() of rules.h, on vectors.
PERCEPTOPS_BEGIN_SIMD
namespace perceptops::masks {
namespace {

using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;
using cpu::load_floats;

template <class T>
void logits_of(const Scene& scene, std::int64_t element, std::span<const float> coefficients,
               std::int64_t count, float* logits) {
  const auto* maps = static_cast<const T*>(scene.maps);
  const std::int64_t plane = std::int64_t{scene.map_height} * scene.map_width;
  const std::int64_t end = scene.batch * scene.planes * plane;
  for (std::int64_t i = 0; i < count; i += kLanes) {
    Floats sum = scene.weighted ? Floats{} : load_floats(maps, element + i, end);
    for (std::int64_t e = 0; e < std::ssize(coefficients); ++e)
      sum += coefficients[e] * load_floats(maps, element + e * plane + i, end);
    cpu::store(logits + i, cpu::smaller(cpu::splat(kMaxLogit), cpu::larger(cpu::splat(-kMaxLogit), sum)));
  }
}

void logits(const Scene& scene, std::int64_t element, std::span<const float> coefficients, std::int64_t count,
            float* result) {
  if (scene.dtype == DType::kFloat32) return logits_of<float>(scene, element, coefficients, count, result);
  if (scene.dtype == DType::kFloat16) return logits_of<Float16>(scene, element, coefficients, count, result);
  logits_of<BFloat16>(scene, element, coefficients, count, result);
}

/// What one cell writes past its end, the next ones write again.
void stretch(const float* logits, std::span<const std::int32_t> firsts, const float* fractions,
             float* stretched) {
  for (std::size_t cell = 0; cell + 1 < firsts.size(); ++cell) {
    const float start = logits[cell];
    const float rise = logits[cell + 1] - start;
    for (std::int32_t x = firsts[cell], end = firsts[cell + 1]; x < end; x += kLanes)
      cpu::store(stretched + x, start + load_floats(fractions + x) * rise);
  }
}

PERCEPTOPS_SIMD Ints is_set(const float* upper, const float* lower, float fraction) {
  const Floats start = load_floats(upper);
  return (start + fraction * (load_floats(lower) - start) > 0) & 1;
}

void threshold(const float* upper, const float* lower, float fraction, std::int64_t count,
               std::uint8_t* pixels) {
  if (count < kLanes) {
    const Ints set = is_set(upper, lower, fraction);
    for (int x = 0; x < count; ++x) pixels[x] = static_cast<std::uint8_t>(set[x]);
    return;
  }
  const std::int64_t last = count - kLanes;
  for (std::int64_t x = 0; x < last; x += kLanes)
    cpu::store_bytes(pixels + x, is_set(upper + x, lower + x, fraction));
  cpu::store_bytes(pixels + last, is_set(upper + last, lower + last, fraction));
}

std::int64_t unsettled(const float* upper, const float* lower, const std::uint8_t* set, std::int64_t count,
                       std::int32_t* columns) {
  std::int64_t found = 0;
  for (std::int32_t x = 0; x < count; x += kLanes) {
    const Ints was_set = cpu::load_bytes(set + x) != 0;
    const Ints differs = ((load_floats(upper + x) > 0) ^ was_set) | ((load_floats(lower + x) > 0) ^ was_set);
    const Ints numbers = cpu::lane_numbers() + x;
    const std::uint32_t lanes = cpu::lanes_where(differs & (numbers < static_cast<std::int32_t>(count)));
    if (lanes == 0) continue;
    cpu::store_chosen(columns + found, numbers, lanes);
    found += std::popcount(lanes);
  }
  return found;
}

}  // namespace
}  // namespace perceptops::masks
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::masks::CpuKernels, perceptops::masks::logits,
                          perceptops::masks::stretch, perceptops::masks::threshold,
                          perceptops::masks::unsettled)
