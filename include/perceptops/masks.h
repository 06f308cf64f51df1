#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "perceptops/run.h"

namespace perceptops {

/// TensorRT takes no bool from a plugin. It gets zeros and ones in float16.
enum class MaskType : std::uint8_t { kBool, kFloat16 };

/// Resizes maps of logits bilinearly, and sets the pixels whose logit is above 0.
///
/// Inputs:  maps [B,K,h,w], or prototypes [B,E,h,w] whose weighted sums are the logits. The rest are
/// optional:
///          coefficients [B,K,E], which are those weights; boxes [B,K,4] as corners in the output's pixels,
///          outside which a mask is clear; count int32 [B] or [B,1], past which masks are clear; windows
///          float32 [B,4], in place of `window`.
///          The first three are each float32, float16 or bfloat16. Coefficients and boxes are strided.
/// Output:  masks [B,K,H,W].
///
/// All tensors may lack the axis B together. A window that is empty or leaves the maps is an error. Only in a
/// tensor on a GPU it cannot be seen: that image's masks are then clear.
struct InstanceMasks {
  std::array<std::int32_t, 2> size{};  ///< H, W.

  /// (left, top, width, height): the part of the maps that shows the picture. There is one for all images, or
  /// one for each. Without any, all of the maps do.
  std::vector<float> window{};
  MaskType dtype = MaskType::kBool;
};

/// The same masks in COCO's uncompressed form: runs of clear and set pixels in turn, down each column, of
/// which only the first may be 0. How many there are depends on the data, so it takes run_allocating().
///
/// Inputs:  those of InstanceMasks.
/// Outputs: counts int32 [T]; starts int32 [B*K+1]. Mask i has the counts from starts[i] up to starts[i+1].
struct MaskRuns {
  std::array<std::int32_t, 2> size{};  ///< Both are as in InstanceMasks.
  std::vector<float> window{};
};

}  // namespace perceptops
