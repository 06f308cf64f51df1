#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "ops/boxes/nms/selection.h"

namespace perceptops::nms {

/// A search for the best class of some of an image's anchors.
struct BestClasses {
  const Problem* p;
  std::int64_t image;
  std::int32_t first, end;
  float threshold;

  // By anchor. A score is NaN where the anchor has no candidate.
  float* scores;
  std::int32_t* columns;
};

struct CpuKernels {
  void (*find_best_classes)(const BestClasses& search);
};

}  // namespace perceptops::nms
