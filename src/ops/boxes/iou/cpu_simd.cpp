#include "cpu/simd.h"
#include "ops/boxes/iou/cpu_kernels.h"

PERCEPTOPS_BEGIN_SIMD
// Its templates take vectors here, so they are defined for this instruction set. All are always inlined.
#include "ops/boxes/geometry/area.h"

namespace perceptops::rotated {
namespace {

using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;

PERCEPTOPS_SIMD BoxOf<Floats> load_boxes(const Group& group, int first) {
  const auto member = [&](int number) { return &group.members[number][first]; };
  using cpu::load_floats;
  return {load_floats(member(0)), load_floats(member(1)), load_floats(member(2)),  load_floats(member(3)),
          load_floats(member(4)), load_floats(member(5)), load_floats(member(6)),  load_floats(member(7)),
          load_floats(member(8)), load_floats(member(9)), load_floats(member(10)), load_floats(member(11))};
}

PERCEPTOPS_SIMD BoxOf<Floats> splat_box(const Box& box) {
  using cpu::splat;
  return {splat(box.x),      splat(box.y),      splat(box.extent_x), splat(box.extent_y),
          splat(box.length), splat(box.width),  splat(box.cos),      splat(box.sin),
          splat(box.z),      splat(box.height), splat(box.angle),    splat(box.delicate)};
}

/// Writes up to `count` lanes. Gives the lanes that are left to measure_singly().
PERCEPTOPS_SIMD std::uint32_t measure_lanes(Overlap overlap, const BoxOf<Floats>& a, const BoxOf<Floats>& b,
                                            std::int64_t count, float* output) {
  const Ints near = hulls_touch(a, b);
  Floats result{};
  std::uint32_t left = cpu::lanes_where(near);
  if (left != 0 && overlap != Overlap::kProbIou) {
    const Sight<Floats> seen = sight_of(a, b);
    const Ints met = near & meet(a, b, seen);
    if (cpu::any(met)) result = met ? overlap_of(overlap, a, b, seen) : Floats{};
    left &= cpu::lanes_where(needs_double(overlap, a, b));
  }
  cpu::store_floats(output, result, count);
  return left;
}

void measure_row(const Problem& p, const Box& a, std::int64_t row, const Group* b, std::int64_t start,
                 std::int64_t end) {
  const Overlap overlap = p.overlap;
  float* output = p.output + row * p.b.count;
  const BoxOf<Floats> lanes = splat_box(a);
  for (std::int64_t at = start; at < end; at += kLanes) {
    const Group& group = b[at / Group::kBoxes];
    const auto first = static_cast<int>(at % Group::kBoxes);
    std::uint32_t left = measure_lanes(overlap, lanes, load_boxes(group, first), end - at, output + at);
    for (; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      output[at + lane] = measure_singly(p, a, row, group.get(first + lane), at + lane);
    }
  }
}

void measure_pairs(const Problem& p, const Group& a, const Group& b, std::int64_t row, std::int64_t count) {
  float* output = p.output + row;
  for (int first = 0; first < count; first += kLanes) {
    std::uint32_t left =
        measure_lanes(p.overlap, load_boxes(a, first), load_boxes(b, first), count - first, output + first);
    for (; left != 0; left &= left - 1) {
      const int place = first + std::countr_zero(left);
      output[place] = measure_singly(p, a.get(place), row + place, b.get(place), row + place);
    }
  }
}

}  // namespace
}  // namespace perceptops::rotated
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::rotated::CpuKernels, perceptops::rotated::measure_row,
                          perceptops::rotated::measure_pairs)
