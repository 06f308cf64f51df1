#pragma once

#include "ops/boxes/nms/rotated.h"

// Suppression by the whole GPU, for a few images with a few thousand scores each; see rotated_pairs.cu.
namespace perceptops::rotated_nms {

/// It never shrinks when a size grows, so it may count bytes that the call will not use.
std::size_t pairs_workspace_size(const nms::Problem& p);

bool suits_pairs(const nms::Problem& p);

void suppress_by_pairs(const Task& task, const Call& call);

}  // namespace perceptops::rotated_nms
