#pragma once

#include <cstdint>

#include "perceptops/run.h"

namespace perceptops {

/// Takes the best box again and again, and lowers the scores of the others by their IoU with it. Of equal
/// scores the first is taken.
///
/// Inputs:  boxes [B,N,4] as (x1, y1, x2, y2), and scores [B,N], each of any floating-point type, and
/// strided. Outputs: those of Nms, with K = N. The scores are the lowered ones, and the classes are 0.
struct SoftNms {
  enum class Method : std::uint8_t {
    kHard,      ///< From iou_threshold on, a score becomes 0.
    kLinear,    ///< From iou_threshold on, it is multiplied by 1 - IoU.
    kGaussian,  ///< It is multiplied by exp(-IoU^2 / sigma).
  };

  Method method = Method::kLinear;
  float iou_threshold = 0.3F;
  float sigma = 0.5F;
  float score_threshold = 1e-3F;  ///< A box is dropped as soon as its score is below this.
  float offset = 0;               ///< Added to every width and height.
};

}  // namespace perceptops
