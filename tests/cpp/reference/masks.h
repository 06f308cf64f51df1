#pragma once

#include "reference/reference.h"

namespace perceptops::test::reference::masks {

/// Each pixel's logit in float64, as [B,K,H,W] would hold them. It is -1 where a mask must be clear.
std::vector<double> mask_logits(const Attributes& attributes, std::vector<Array> in);

std::vector<Expected> instance_masks(const Attributes& attributes, const std::vector<Array>& in);

/// It is exact, so no logit may be so near 0 that float32 could turn its sign.
std::vector<Expected> mask_runs(const Attributes& attributes, const std::vector<Array>& in);

}  // namespace perceptops::test::reference::masks
