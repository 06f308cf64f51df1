#include <vector>

#include "ops/attention/cpu_samples.h"
#include "ops/attention/forward/cpu_kernels.h"

// For each row, vectors of samples list the corners that are on a map; then vectors of channels sum the list.
// A row's list is made one row ahead, so that its pixels can be fetched while the row before is summed.
PERCEPTOPS_BEGIN_SIMD
namespace perceptops::attention {
namespace {

/// The pixels that one row reads, and their weights.
struct Taps {
  std::int32_t* pixels;
  float* weights;
  std::int64_t count;
  std::int64_t origin;  ///< The index in `value` of the row's image and head.
};

template <class Source>
PERCEPTOPS_SIMD void list_taps(const Problem& p, const Source& samples, std::int64_t row, Taps& taps) {
  std::int64_t count = 0;
  for (std::int64_t first = 0; first < p.samples; first += kLanes) {
    const Corners corners = samples.corners(first);
#pragma GCC unroll 4
    for (int corner = 0; corner < 4; ++corner) {
      const std::uint32_t lanes = cpu::lanes_where(corners.inside(corner));
      cpu::store_chosen(taps.pixels + count, corners.pixel(corner), lanes);
      cpu::store_chosen(taps.weights + count, cpu::bits_as<Ints>(corners.share(corner) * corners.weight),
                        lanes);
      count += std::popcount(lanes);
    }
  }
  taps.count = count;
  taps.origin = (row / p.heads / p.queries * p.pixels * p.heads + row % p.heads) * p.channels;
}

/// Sums kVectors whole vectors of channels, and fetches the same channels for the next row.
template <int kVectors, class T>
PERCEPTOPS_SIMD void sum_channels(const T* value, std::int64_t stride, const Taps& taps, const Taps& next,
                                  T* out) {
  constexpr int kLineElements = 64 / sizeof(T);
  Floats sums[kVectors]{};  // std::array would drop the vector's attributes
  for (std::int64_t tap = 0; tap < taps.count; ++tap) {
    const T* ahead = value + next.origin + (tap < next.count ? next.pixels[tap] : 0) * stride;
    for (int i = 0; i < kVectors * kLanes; i += kLineElements) __builtin_prefetch(ahead + i);
    const T* pixel = value + taps.origin + taps.pixels[tap] * stride;
    const Floats weight = cpu::splat(taps.weights[tap]);
    for (std::int64_t i = 0; i < kVectors; ++i)
      sums[i] = cpu::multiply_add(cpu::load_floats(pixel + i * kLanes), weight, sums[i]);
  }
  for (std::int64_t i = 0; i < kVectors; ++i) cpu::store_floats(out + i * kLanes, sums[i]);
}

template <class T>
PERCEPTOPS_SIMD void sum_row(const Problem& p, const Taps& taps, const Taps& next, T* out) {
  constexpr std::int64_t kVector = kLanes;
  const T* value = static_cast<const T*>(p.value);
  const std::int64_t stride = std::int64_t{p.heads} * p.channels;
  std::int64_t at = 0;
  for (; at + 4 * kVector <= p.channels; at += 4 * kVector)
    sum_channels<4>(value + at, stride, taps, next, out + at);
  for (; at + 2 * kVector <= p.channels; at += 2 * kVector)
    sum_channels<2>(value + at, stride, taps, next, out + at);
  for (; at + kVector <= p.channels; at += kVector) sum_channels<1>(value + at, stride, taps, next, out + at);
  if (at == p.channels) return;

  // The spare lanes sum whatever follows the channels, and are not stored.
  const std::int64_t end = p.batch * p.pixels * stride;
  Floats sum{};
  for (std::int64_t tap = 0; tap < taps.count; ++tap) {
    const Floats pixel = cpu::load_floats(value, taps.origin + taps.pixels[tap] * stride + at, end);
    sum = cpu::multiply_add(pixel, cpu::splat(taps.weights[tap]), sum);
  }
  cpu::store_floats(out + at, sum, p.channels - at);
}

template <class T, class Source>
void attend_typed(const Problem& p, const SampleLevels& levels, std::int64_t first_row,
                  std::int64_t end_row) {
  T* output = static_cast<T*>(p.output);
  if (p.pixels == 0) {  // `value` may be null
    std::fill(output + first_row * p.channels, output + end_row * p.channels, T{});
    return;
  }
  const std::int64_t room = 4 * levels.samples + kLanes;
  std::vector<std::int32_t> pixels(2 * room);
  std::vector<float> weights(2 * room);
  Taps taps{pixels.data(), weights.data(), 0, 0};
  Taps next{pixels.data() + room, weights.data() + room, 0, 0};
  Source samples(p, levels);
  samples.move_to(first_row);
  for (std::int64_t row = first_row; row <= end_row; ++row) {
    std::swap(taps, next);
    if (row < end_row) list_taps(p, samples, row, next);
    if (row + 1 < end_row) samples.move_to(row + 1);  // early, so that its softmax overlaps the sums
    if (row > first_row) sum_row(p, taps, next, output + (row - 1) * p.channels);
  }
}

template <class Source>
void attend_from(const Problem& p, const SampleLevels& levels, std::int64_t first_row, std::int64_t end_row) {
  if (p.value_type == DType::kFloat16) return attend_typed<Float16, Source>(p, levels, first_row, end_row);
  if (p.value_type == DType::kBFloat16) return attend_typed<BFloat16, Source>(p, levels, first_row, end_row);
  attend_typed<float, Source>(p, levels, first_row, end_row);
}

void attend(const Problem& p, const SampleLevels& levels, std::int64_t first_row, std::int64_t end_row) {
  (p.fused ? attend_from<SamplesFromOffsets> : attend_from<GivenSamples<false>>)(p, levels, first_row,
                                                                                 end_row);
}

}  // namespace
}  // namespace perceptops::attention
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::attention::CpuKernels, attention::attend)
