#pragma once

#include <array>
#include <cstring>

#include "cpu/isa.h"
#include "ops/boxes/geometry/box.h"

namespace perceptops::rotated {

/// Boxes laid out so that a vector takes one member of several.
struct alignas(64) Group {
  static constexpr int kBoxes = cpu::kMaxLanes;
  static constexpr int kMembers = sizeof(Box) / sizeof(float);

  std::array<std::array<float, kBoxes>, kMembers> members;

  void set(int place, const Box& box) {
    std::array<float, kMembers> values{};
    std::memcpy(values.data(), &box, sizeof box);
    for (int member = 0; member < kMembers; ++member) members[member][place] = values[member];
  }

  [[nodiscard]] Box get(int place) const {
    std::array<float, kMembers> values{};
    for (int member = 0; member < kMembers; ++member) values[member] = members[member][place];
    return __builtin_bit_cast(Box, values);
  }
};

/// measure(), for the pairs that vectors do not serve.
float measure_singly(Overlap overlap, const Box& a, const Box& b);

struct CpuKernels {
  /// Measures one box against the first `count` of the groups' boxes.
  void (*measure_row)(Overlap overlap, const Box& a, const Group* b, std::int64_t count, float* output);

  /// Measures the first `count` boxes of two groups, place by place.
  void (*measure_pairs)(Overlap overlap, const Group& a, const Group& b, std::int64_t count, float* output);
};

}  // namespace perceptops::rotated
