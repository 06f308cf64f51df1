#pragma once

#include <span>
#include <vector>

#include "cpu/isa.h"
#include "ops/pictures/masks/rules.h"

namespace perceptops::masks {

/// Arrays of floats and of states have room for a whole vector past their end.
struct CpuKernels {
  /// The logits of `count` neighbours on a map, from this element of the first plane on.
  void (*logits)(const Scene& scene, std::int64_t element, std::span<const float> coefficients,
                 std::int64_t count, float* logits);

  /// Resizes along a row. Cell i has the pixels from firsts[i] to firsts[i + 1].
  void (*stretch)(const float* logits, std::span<const std::int32_t> firsts, const float* fractions,
                  float* stretched);

  /// Writes exactly `count` pixels of a row that lies between two stretched ones.
  void (*threshold)(const float* upper, const float* lower, float fraction, std::int64_t count,
                    std::uint8_t* pixels);

  /// Lists the columns that may change between two stretched rows, and gives how many they are.
  std::int64_t (*unsettled)(const float* upper, const float* lower, const std::uint8_t* set,
                            std::int64_t count, std::int32_t* columns);
};

/// Goes down some rows of a mask that is not empty, a cell at a time.
class CellRows {
 public:
  CellRows(const CpuKernels& kernels, const Scene& scene, const Instance& instance);

  /// Calls visit(rows, upper, lower) for each cell that has some of these rows. The two arrays hold the
  /// logits at the cell's ends, for each column of the box.
  template <class Visit>
  void for_each(const Range& rows, const Visit& visit) {
    const Axis& down = instance_.down;
    std::int32_t held = -1;  // by lower_
    for (std::int32_t y = rows.begin; y < rows.end;) {
      const std::int32_t cell = down.cell(y);
      if (cell != held) stretch(cell, lower_);
      upper_.swap(lower_);
      held = cell + 1;
      stretch(held, lower_);
      const Range own{y, down.first_from(held, rows)};
      visit(own, upper_.data(), lower_.data());
      y = own.end;
    }
  }

 private:
  void stretch(std::int32_t cell, std::vector<float>& stretched);

  const CpuKernels& kernels_;
  const Scene& scene_;
  const Instance& instance_;
  Range cells_;
  std::vector<std::int32_t> firsts_;
  std::vector<float> coefficients_, fractions_, logits_, upper_, lower_;
};

/// Rejects a bad window in a tensor, and gives a rough time for the logits and the cells of all boxes.
std::int64_t check_and_estimate(const Scene& scene);

}  // namespace perceptops::masks
