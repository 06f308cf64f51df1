#pragma once

#include <cstdint>

#include "perceptops/run.h"

namespace perceptops {

enum class Overlap : std::uint8_t {
  kIou,      ///< By area.
  kIou3d,    ///< By volume.
  kProbIou,  ///< Ultralytics' measure, which sees a box as a Gaussian.
};

/// How much rotated boxes overlap, within 1e-4 of the exact value.
///
/// A row of 5 values is (x, y, w, h, angle), in radians, with w along (cos, sin). A row of 7 or more starts
/// (x, y, z, length, width, height, yaw), with z at the centre. A box overlaps nothing if a value that the
/// measure reads is not finite, or is a size and not positive.
///
/// Inputs:  a [N,W] and b [M,W], each float32, float16 or bfloat16, and strided. Their W may differ.
/// Output:  float32 [N,M].
struct RotatedIou {
  bool aligned = false;  ///< Row by row: M is N, and the output is [N].
  Overlap overlap = Overlap::kIou;
};

}  // namespace perceptops
