#pragma once

#include <cstdint>

#include "perceptops/run.h"

namespace perceptops {

enum class Overlap : std::uint8_t {
  kIou,      ///< By area.
  kIou3d,    ///< By volume.
  kProbIou,  ///< Ultralytics' measure, which sees a box as a Gaussian.
  kArea,     ///< The shared area. It is not for RotatedNms.
  kIof,      ///< The shared area over that of the box of a. It is not for RotatedNms.
};

/// How much rotated boxes overlap, within 1e-4 of the exact value.
///
/// A row of 5 values is (x, y, w, h, angle), in radians, with w along (cos, sin). A row of 7 or more starts
/// (x, y, z, length, width, height, yaw), with z at the centre. A box overlaps nothing if a value that the
/// measure reads is not finite, or is a size and not positive.
///
/// Inputs:  a [N,W] and b [M,W], each of any floating-point type, and strided. Their W may differ.
/// Output:  float32 [N,M].
struct RotatedIou {
  bool aligned = false;  ///< Row by row: M is N, and the output is [N].
  Overlap overlap = Overlap::kIou;
  bool corners = false;  ///< The rows are upright boxes, (x1, y1, x2, y2). An inverted one overlaps nothing.
};

/// The gradient of an aligned RotatedIou, for any measure but ProbIoU. Where edges coincide and there is
/// none, it is the limit from the side on which b lies inside a.
///
/// Inputs:  a and b as for RotatedIou; float32 grad_output [N], strided.
/// Outputs: grad_a and grad_b, with the shapes and types of a and b.
struct RotatedIouBackward {
  Overlap overlap = Overlap::kIou;
};

}  // namespace perceptops
