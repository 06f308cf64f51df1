#pragma once

#include "core/backend.h"
#include "perceptops/points_in_boxes.h"

namespace perceptops::points_in_boxes {

using Result = PointsInBoxes::Result;

/// An input where it lies. Steps are in elements.
struct Rows {
  const void* data;
  DType dtype;
  std::int64_t count;  ///< In each cloud.
  std::int64_t cloud_step;
  std::int64_t row_step;
  std::int64_t value_step;
};

struct Problem {
  PointsInBoxes op;
  std::int64_t batch;
  Rows points;
  Rows boxes;
  std::int32_t* output;
};

extern const Backend<Problem> kCpuBackend;
extern const Backend<Problem> kCudaBackend;

}  // namespace perceptops::points_in_boxes
