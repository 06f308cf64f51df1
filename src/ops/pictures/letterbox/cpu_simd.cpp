#include "ops/pictures/cpu_bytes.h"
#include "ops/pictures/letterbox/cpu_kernels.h"

PERCEPTOPS_BEGIN_SIMD
namespace perceptops::letterbox {
namespace {

using cpu::bits_as;
using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;
using cpu::load;
using cpu::Words;

constexpr int kLineBytes = 64;

static_assert(std::endian::native == std::endian::little);

/// For each lane, two neighbouring pixels, with a byte for each channel.
struct Pairs {
  Words first, second;
};

template <int... kLane>
PERCEPTOPS_SIMD Floats load_eights(const std::uint8_t* row, const std::int32_t* offsets,
                                   std::integer_sequence<int, kLane...> /*lanes*/) {
  using Eights [[gnu::vector_size(PERCEPTOPS_VECTOR_BYTES)]] = std::uint64_t;
  return bits_as<Floats>(Eights{load<std::uint64_t>(row + offsets[kLane])...});
}

PERCEPTOPS_SIMD Pairs load_pairs(const std::uint8_t* row, const std::int32_t* offsets, int pixel_bytes) {
  constexpr std::make_integer_sequence<int, kLanes / 2> kHalf;
  const Floats a = load_eights(row, offsets, kHalf);
  const Floats b = load_eights(row, offsets + kLanes / 2, kHalf);
  const auto low = bits_as<Words>(cpu::every_other<0>(a, b));
  const auto high = bits_as<Words>(cpu::every_other<1>(a, b));
  return {low, pixel_bytes == 4 ? high : low >> (8 * pixel_bytes) | high << (32 - 8 * pixel_bytes)};
}

PERCEPTOPS_SIMD Ints weigh(const Pairs& pairs, int channel, Ints first_weight, Ints second_weight) {
  return bits_as<Ints>(pairs.first >> (8 * channel) & 255) * first_weight +
         bits_as<Ints>(pairs.second >> (8 * channel) & 255) * second_weight;
}

void opencv_across(const std::uint8_t* row, std::int64_t ahead, const Columns& columns,
                   std::int32_t* resized) {
  const auto [channels, pixel_bytes] = std::pair{columns.channels, columns.pixel_bytes};
  const std::int64_t count = columns.count;
  const std::int32_t* offsets = columns.offsets.data();
  const std::int32_t* weights = columns.weights.data();
  for (std::int64_t x = 0, fetched = 0; x < count; x += kLanes) {
    for (; fetched <= offsets[x + kLanes - 1]; fetched += kLineBytes) cpu::prefetch(row, ahead + fetched);
    const Pairs pairs = load_pairs(row, offsets + x, pixel_bytes);
    const auto first_weight = load<Ints>(weights + x);
    const auto second_weight = load<Ints>(weights + count + x);
#pragma GCC unroll 4
    for (int c = 0; c < kMaxChannels; ++c) {
      if (c < channels)
        cpu::store(resized + c * count + x,
                   weigh(pairs, c, first_weight, second_weight) >> opencv::kRowShift);
    }
  }
}

void opencv_down(const std::int32_t* first, const std::int32_t* second, const opencv::Tap& tap,
                 bool ties_go_to_even, std::int64_t count, std::uint8_t* bytes) {
  const Ints first_weight = cpu::splat(tap.first_weight);
  const Ints second_weight = cpu::splat(tap.second_weight);
  for (std::int64_t x = 0; x < count; x += kLanes) {
    const Ints quarters = (load<Ints>(first + x) * first_weight >> opencv::kProductShift) +
                          (load<Ints>(second + x) * second_weight >> opencv::kProductShift);
    cpu::store_bytes(bytes + x, (ties_go_to_even ? quarters + 1 + (quarters >> 2 & 1) : quarters + 2) >> 2);
  }
}

PERCEPTOPS_SIMD void store_pillow_sums(std::uint8_t* to, Ints sums) {
  cpu::store_bytes(to, cpu::smaller((sums + pillow::kHalf) >> pillow::kWeightBits, cpu::splat(255)));
}

void pillow_across(const std::uint8_t* row, const Columns& columns, std::uint8_t* resized) {
  const auto [channels, pixel_bytes] = std::pair{columns.channels, columns.pixel_bytes};
  const std::int64_t count = columns.count;
  for (std::int64_t x = 0; x < count; x += kLanes) {
    std::array<Ints, kMaxChannels> sums{};
    for (std::int64_t tap = 0; tap < 2 * columns.pairs; tap += 2) {
      const Pairs pairs = load_pairs(row + tap * pixel_bytes, &columns.offsets[x], pixel_bytes);
      const auto first_weight = load<Ints>(&columns.weights[tap * count + x]);
      const auto second_weight = load<Ints>(&columns.weights[(tap + 1) * count + x]);
#pragma GCC unroll 4
      for (int c = 0; c < kMaxChannels; ++c) {
        if (c < channels) sums[c] += weigh(pairs, c, first_weight, second_weight);
      }
    }
#pragma GCC unroll 4
    for (int c = 0; c < kMaxChannels; ++c) {
      if (c < channels) store_pillow_sums(resized + c * count + x, sums[c]);
    }
  }
}

void pillow_down(std::span<const std::uint8_t* const> rows, const std::int32_t* weights, std::int64_t count,
                 std::uint8_t* bytes) {
  for (std::int64_t x = 0; x < count; x += kLanes) {
    Ints sums{};
    for (std::size_t n = 0; n < rows.size(); ++n) sums += cpu::load_bytes(rows[n] + x) * weights[n];
    store_pillow_sums(bytes + x, sums);
  }
}

template <class T>
void normalise_to(T* to, const std::uint8_t* bytes, std::int64_t count, float mean, float deviation) {
  for (std::int64_t x = 0; x < count; x += kLanes) {
    const Floats values = __builtin_convertvector(cpu::load_bytes(bytes + x), Floats);
    cpu::store_floats(to + x, (values - mean) / deviation, count - x);
  }
}

void normalise(const std::uint8_t* bytes, const Canvas& canvas, int channel, std::int64_t start) {
  const float mean = canvas.mean[channel];
  const float deviation = canvas.deviation[channel];
  if (canvas.dtype == DType::kUInt8) {
    std::memcpy(static_cast<std::uint8_t*>(canvas.data) + start, bytes, canvas.width);
  } else if (canvas.dtype == DType::kFloat32) {
    normalise_to(static_cast<float*>(canvas.data) + start, bytes, canvas.width, mean, deviation);
  } else if (canvas.dtype == DType::kFloat16) {
    normalise_to(static_cast<Float16*>(canvas.data) + start, bytes, canvas.width, mean, deviation);
  } else {
    normalise_to(static_cast<BFloat16*>(canvas.data) + start, bytes, canvas.width, mean, deviation);
  }
}

}  // namespace
}  // namespace perceptops::letterbox
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::letterbox::CpuKernels, perceptops::letterbox::opencv_across,
                          perceptops::letterbox::opencv_down, perceptops::letterbox::pillow_across,
                          perceptops::letterbox::pillow_down, perceptops::letterbox::normalise)
