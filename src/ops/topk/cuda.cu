#include <algorithm>
#include <array>

#include "ops/topk/cuda_kernels.cuh"

namespace perceptops::topk {
namespace {

constexpr std::string_view kNetwork = "network";
constexpr std::string_view kBlock = "block";
constexpr std::string_view kSlices = "slices";
constexpr std::string_view kCluster = "cluster";
constexpr std::string_view kMerge = "merge";
constexpr std::array kKernels{kNetwork, kBlock, kSlices, kCluster, kMerge};

bool can_serve(std::string_view kernel, const Problem& p, const cuda::Launcher& launch) {
  if (kernel == kNetwork) return network::can_serve(p);
  if (kernel == kCluster) return cluster::can_serve(p, launch);
  if (kernel == kMerge) return merge::can_serve(p);
  return (kernel == kBlock || kernel == kSlices) && block::can_serve(p, launch);
}

// The limits in these three functions are where the kernels cross on an H100.

/// A network has at most 32 threads a row. It wins where a block's fixed cost a row, or its uncoalesced reads
/// along another axis, would cost more.
bool suits_network(const Problem& p, const cuda::Launcher& launch) {
  const std::int64_t rows_each = p.outer * p.inner / launch.multiprocessors();
  if (p.inner > 1) return p.length <= 256 || rows_each >= 4;
  return rows_each >= 8 || (p.length <= 4096 && (rows_each >= 2 || size_of(p.dtype) == 2));
}

/// A cluster saves a launch and shares the sort. Slices can read a row with many more blocks.
bool suits_cluster(const Problem& p, int slices, const cuda::Launcher& launch) {
  const int members = cluster::member_count(p, launch);
  if (members <= 2) return members == 2 && slices == 1 && p.length * size_of(p.dtype) >= 1 << 19;
  const bool slices_win = slices >= 3 * members && slices * p.k <= 8192;
  return p.length >= 1 << 14 && p.length / members <= 1 << 16 && !slices_win;
}

std::string_view choose(const Problem& p, const cuda::Launcher& launch) {
  if (network::can_serve(p) && suits_network(p, launch)) return kNetwork;
  if (!block::can_serve(p, launch)) return kMerge;

  const int slices = block::slice_count(p, launch);
  if (cluster::can_serve(p, launch) && suits_cluster(p, slices, launch)) return kCluster;

  // A large k allows few slices, and so few blocks. Merging reads a row with the whole GPU, for five more
  // launches: about the time that a block takes for this many elements.
  constexpr int kLongSlice = 1 << 18;
  const bool starved =
      2 * p.outer * p.inner * slices < launch.multiprocessors() && p.length / slices > kLongSlice;
  return starved && merge::can_serve(p) ? kMerge : kSlices;
}

std::size_t workspace_size(const Problem& p) {
  return std::max(block::workspace_size(p), merge::workspace_size(p));
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  const Workspace workspace(call.context);
  const std::string_view forced = call.choice.kernel;
  const std::string_view kernel = can_serve(forced, p, launch) ? forced : choose(p, launch);
  if (kernel == kNetwork) return network::run(p, launch);
  if (kernel == kCluster) return cluster::run(p, std::max(cluster::member_count(p, launch), 2), launch);
  if (kernel == kMerge) return merge::run(p, launch, workspace);
  block::run(p, kernel == kBlock ? 1 : block::slice_count(p, launch), launch, workspace);
}

}  // namespace

const Backend<Problem> kCudaBackend{kKernels, workspace_size, run};

}  // namespace perceptops::topk
