#pragma once

#include <cstdint>
#include <vector>

#include "perceptops/run.h"

namespace perceptops {

/// Deformable attention that makes its own locations and weights from a layer's two linear outputs.
///
/// Inputs:  value, spatial_shapes and level_start_index as for DeformableAttention; reference_points
///          [N,Q,L or 1,2 or 4]; offsets [N,Q,M,T,2] and logits [N,Q,M,T], level after level. The last three
///          each have value's type or are float32.
/// Output:  [N,Q,M,D], of value's type.
///
/// The weights are the softmax of the logits over T. A location is reference + offset / (w, h) with 2 values,
/// and centre + offset / (the level's points) * size * offset_scale with 4.
struct FusedDeformableAttention {
  std::vector<std::int32_t> points_per_level{};  ///< They sum to T. Empty shares T evenly.
  float offset_scale = 0.5F;
  bool discrete = false;     ///< A sample is the one pixel clamp(trunc(x * w + 0.5), 0, w - 1), and y alike.
  bool merge_heads = false;  ///< The output's shape is [N,Q,M*D].
};

}  // namespace perceptops
