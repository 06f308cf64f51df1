#pragma once

#include <array>
#include <cstring>

#include "cpu/isa.h"
#include "ops/boxes/iou/problem.h"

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

/// measure_pair(), for the pairs that vectors do not serve.
float measure_singly(const Problem& p, const Box& a, std::int64_t row, const Box& b, std::int64_t column);

struct CpuKernels {
  /// Measures a row's box against the groups' boxes from `first`, where a group starts, to `end`.
  void (*measure_row)(const Problem& p, const Box& a, std::int64_t row, const Group* b, std::int64_t first,
                      std::int64_t end);

  /// Measures the first `count` boxes of two groups that start at `row`, place by place.
  void (*measure_pairs)(const Problem& p, const Group& a, const Group& b, std::int64_t row,
                        std::int64_t count);
};

}  // namespace perceptops::rotated
