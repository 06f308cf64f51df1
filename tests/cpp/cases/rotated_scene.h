#pragma once

#include "support/random.h"

namespace perceptops::test {

/// Rotated boxes that crowd around a few objects.
struct RotatedScene {
  int width = 5;
  int objects = 8;
  double size = 4;        ///< An object's length.
  double thinness = 2.5;  ///< Its length over its width.
  double origin = 0;
  double jitter = 0.1;  ///< With none, boxes differ by whole turns, quarter turns and slides along an edge.
  double junk = 0;      ///< The share of values.
  DType dtype = kF32;

  /// `rows` is the shape but for its last axis. Two calls share their objects.
  [[nodiscard]] Array boxes(Random& random, Shape rows) const;
};

}  // namespace perceptops::test
