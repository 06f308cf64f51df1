#pragma once

#include "cuda/launch.cuh"
#include "ops/attention/backward/problem.h"

// The gradient for any shape and alignment, with the least workspace.
namespace perceptops::attention_backward {

std::size_t atomics_workspace_size(const Problem& p);

void run_atomics(const Problem& p, const Call& call, const cuda::Launcher& launch);

}  // namespace perceptops::attention_backward
