#pragma once

#include <cstdint>

#include "perceptops/run.h"

namespace perceptops {

/// Which boxes hold which points, faces included.
///
/// A box's row starts (x, y, z, length, width, height, yaw). It holds nothing if one of those is not finite,
/// or is a size and not positive.
///
/// Inputs:  points [B,M,3 or more] and boxes [B,T,7 or more], each of any floating-point type, and strided.
/// Output:  int32, as `result` says.
struct PointsInBoxes {
  enum class Origin : std::uint8_t { kCenter, kBottom };

  enum class Result : std::uint8_t {
    kFirst,    ///< [B,M]: the first box that holds each point, or -1.
    kByBox,    ///< [B,T,M]: 1 where the box holds the point, and otherwise 0.
    kByPoint,  ///< [B,M,T]: the same.
  };

  float margin = 0;                 ///< Moves the four upright faces outwards.
  bool strict = false;              ///< A point on one of those four is outside.
  Origin origin = Origin::kCenter;  ///< Where in a box its z lies.
  Result result = Result::kFirst;
};

}  // namespace perceptops
