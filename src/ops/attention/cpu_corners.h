#pragma once

#include "cpu/simd.h"

// Where a vector of samples falls on the maps. Attention and its gradient share it.
PERCEPTOPS_BEGIN_SIMD
namespace perceptops::attention {
inline namespace PERCEPTOPS_ISA {

using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;

/// A sample's place along one axis, between the pixels `before` and `before + 1`.
struct Between {
  Ints before;
  Floats fraction;
  Ints size;
  Ints end;  ///< Past the last pixel that the sample may read.

  [[nodiscard]] PERCEPTOPS_SIMD Ints inside(int side) const {
    return (before + side >= 0) & (before + side < end);
  }
  [[nodiscard]] PERCEPTOPS_SIMD Floats share(int side) const {
    return side == 0 ? 1.0F - fraction : fraction;
  }
};

PERCEPTOPS_SIMD Between place_on_axis(Floats location, Ints size) {
  const Floats extent = __builtin_convertvector(size, Floats);
  const Floats stated = location * extent - 0.5F;
  const Ints on_map = (stated >= -1.0F) & (stated < extent);  // NaN is not
  const Floats place = on_map ? stated : cpu::splat(-2.0F);
  const Ints truncated = __builtin_convertvector(place, Ints);
  const Ints before = truncated + (__builtin_convertvector(truncated, Floats) > place);
  return {before, place - __builtin_convertvector(before, Floats), size, size};
}

/// A discrete sample lies on one pixel, and has no other.
PERCEPTOPS_SIMD Between nearest_on_axis(Floats location, Ints size) {
  const Floats stated = location * __builtin_convertvector(size, Floats) + 0.5F;
  const Floats bounded = cpu::smaller(cpu::larger(stated, Floats{}), cpu::splat(0x1.FFFFFEp30F));
  const Ints pixel = cpu::smaller(__builtin_convertvector(bounded, Ints), size - 1);
  const Ints is_number = (stated >= 0.0F) | (stated < 0.0F);
  return {pixel, Floats{}, size, (pixel + 1) & is_number};
}

/// Corners are numbered 0 to 3, with x in the low bit.
struct Corners {
  Between x, y;
  Floats weight;
  Ints start;

  [[nodiscard]] PERCEPTOPS_SIMD Ints inside(int corner) const {
    return x.inside(corner % 2) & y.inside(corner / 2);
  }
  [[nodiscard]] PERCEPTOPS_SIMD Floats share(int corner) const {
    return x.share(corner % 2) * y.share(corner / 2);
  }

  /// Junk where the corner is not inside.
  [[nodiscard]] PERCEPTOPS_SIMD Ints pixel(int corner) const {
    using cpu::bits_as;
    using cpu::Words;
    const Words offset = bits_as<Words>(y.before + corner / 2) * bits_as<Words>(x.size) +
                         bits_as<Words>(x.before + corner % 2);
    return bits_as<Ints>(bits_as<Words>(start) + offset);
  }
};

}  // namespace PERCEPTOPS_ISA
}  // namespace perceptops::attention
PERCEPTOPS_END_SIMD
