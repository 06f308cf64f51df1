#include "cpu/simd.h"
#include "ops/points/packed/cpu_kernels.h"

PERCEPTOPS_BEGIN_SIMD
namespace perceptops::packed_voxels {
namespace {

using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;
using cpu::Words;

/// One coordinate of kLanes points.
template <int... kLane>
PERCEPTOPS_SIMD Floats load_column(const float* first, std::int64_t step,
                                   std::integer_sequence<int, kLane...> /*lanes*/) {
  return Floats{first[kLane * step]...};
}

/// cell_along(), for an axis that ends with its last cell. It clears the lanes of `inside` that are not.
PERCEPTOPS_SIMD Words cells_along(const Axis& axis, const float* first, std::int64_t step, Ints& inside) {
  const Floats offsets = load_column(first, step, std::make_integer_sequence<int, kLanes>{}) - axis.low;
  const Floats cells = offsets / axis.size;
  inside &= (offsets >= 0) & (cells < static_cast<float>(axis.cells));
  return cpu::bits_as<Words>(__builtin_convertvector(inside ? cells : Floats{}, Ints));
}

std::int32_t locate(const Axes& axes, const float* points, std::int32_t channels, std::int32_t count,
                    Located& located) {
  const Axes grid = axes;  // which the stores below cannot change
  std::array<float, 3 * kLanes> tail{};
  std::int32_t found = 0;
  for (std::int32_t first = 0; first < count; first += kLanes) {
    std::int64_t step = channels;
    const float* xyz = points + first * step;
    if (count - first < kLanes) {
      for (std::int32_t i = 0; i < count - first; ++i)
        std::memcpy(&tail[3 * i], xyz + i * step, 3 * sizeof(float));
      xyz = tail.data();
      step = 3;
    }
    const Ints numbers = cpu::lane_numbers() + first;
    Ints inside = numbers < count;
    const Words x = cells_along(grid.x, xyz, step, inside);
    if (!cpu::any(inside)) continue;  // a scan sweeps, so whole runs are behind the sensor
    const Words y = cells_along(grid.y, xyz + 1, step, inside);
    const Words z = cells_along(grid.z, xyz + 2, step, inside);
    const Words mixed = x * 0x9E3779B1U + y * 0x85EBCA77U + z * 0xC2B2AE3DU;

    const std::uint32_t lanes = cpu::lanes_where(inside);
    cpu::store_chosen(&located.point[found], numbers, lanes);
    cpu::store_chosen(&located.cell_low[found], cpu::bits_as<Ints>(x | y << 20), lanes);
    cpu::store_chosen(&located.cell_high[found], cpu::bits_as<Ints>(y >> 12 | z << 8), lanes);
    cpu::store_chosen(&located.hash[found], cpu::bits_as<Ints>((mixed ^ mixed >> 15) * 0x2C1B3C6DU), lanes);
    found += std::popcount(lanes);
  }
  return found;
}

}  // namespace
}  // namespace perceptops::packed_voxels
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::packed_voxels::CpuKernels, perceptops::packed_voxels::locate)
