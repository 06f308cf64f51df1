#pragma once

#include "core/workspace.h"
#include "cuda/launch.cuh"
#include "ops/attention/problem.h"

namespace perceptops::attention {

/// Enqueues an order of the N*Q queries in which neighbours sample the same pixels. Gives null where that
/// would not repay its launch, unless `forced`, and where it cannot be made.
const std::int32_t* order_queries(const Sampling& p, bool forced, const cuda::Launcher& launch,
                                  Workspace workspace);

/// Never more than the value tensor's size.
std::size_t order_workspace_size(const Sampling& p);

}  // namespace perceptops::attention
