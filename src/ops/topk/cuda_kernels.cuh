#pragma once

#include "core/workspace.h"
#include "cuda/launch.cuh"
#include "ops/topk/problem.h"

// The ways to a top-k. cuda.cu chooses among them.
namespace perceptops::topk {

namespace network {
bool can_serve(const Problem& p);
void run(const Problem& p, const cuda::Launcher& launch);
void run_on_last_axis(const Problem& p, const cuda::Launcher& launch);
}  // namespace network

namespace block {
bool can_serve(const Problem& p, const cuda::Launcher& launch);
/// Into how many slices it would cut a row.
int slice_count(const Problem& p, const cuda::Launcher& launch);
std::size_t workspace_size(const Problem& p);
void run(const Problem& p, int slices, const cuda::Launcher& launch, Workspace workspace);
}  // namespace block

namespace cluster {
bool can_serve(const Problem& p, const cuda::Launcher& launch);
/// How many blocks would share a row; 1 if the rows fill the GPU by themselves.
int member_count(const Problem& p, const cuda::Launcher& launch);
void run(const Problem& p, int members, const cuda::Launcher& launch);
}  // namespace cluster

namespace merge {
/// True wherever block::can_serve() is false, on any GPU.
bool can_serve(const Problem& p);
std::size_t workspace_size(const Problem& p);
void run(const Problem& p, const cuda::Launcher& launch, Workspace workspace);
}  // namespace merge

}  // namespace perceptops::topk
