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

// Where the kernels cross, as measured on an H100. Rows are counted for each multiprocessor.
namespace for_network {
constexpr int kLeastRows = 8;
constexpr int kShortRow = 4096;
constexpr int kLeastShortRows = 2;  ///< Of 32-bit values. Any number of short 16-bit rows will do.
constexpr int kLeastColumns = 4;    ///< A column is a row along another axis than the last.
constexpr int kShortColumn = 256;   ///< Any number of these will do.
}  // namespace for_network

namespace for_cluster {
constexpr int kLeastLength = 1 << 14;
constexpr int kLeastBytesForTwo = 1 << 19;  ///< Of a row that only two blocks can share.
constexpr int kLongestShare = 1 << 16;
constexpr int kSlicesPerMember = 3;  ///< So many slices win,
constexpr int kFewFinalists = 8192;  ///< if their second launch joins no more than this.
}  // namespace for_cluster

namespace for_merge {
constexpr int kLongSlice = 1 << 18;  ///< A block reads this in the time of merging's five more launches.
}  // namespace for_merge

/// A network has at most 32 threads a row. It wins where a block's fixed cost a row, or its uncoalesced reads
/// along another axis, would cost more.
bool suits_network(const Problem& p, const cuda::Launcher& launch) {
  using namespace for_network;
  const std::int64_t rows_each = p.outer * p.inner / launch.multiprocessors();
  if (p.inner > 1) return p.length <= kShortColumn || rows_each >= kLeastColumns;
  return rows_each >= kLeastRows ||
         (p.length <= kShortRow && (rows_each >= kLeastShortRows || size_of(p.dtype) == 2));
}

/// A cluster saves a launch and shares the sort. Slices can read a row with many more blocks.
bool suits_cluster(const Problem& p, int slices, const cuda::Launcher& launch) {
  using namespace for_cluster;
  const int members = cluster::member_count(p, launch);
  if (members <= 2) return members == 2 && slices == 1 && p.length * size_of(p.dtype) >= kLeastBytesForTwo;
  const bool slices_win = slices >= kSlicesPerMember * members && slices * p.k <= kFewFinalists;
  return p.length >= kLeastLength && p.length / members <= kLongestShare && !slices_win;
}

std::string_view choose(const Problem& p, const cuda::Launcher& launch) {
  if (network::can_serve(p) && suits_network(p, launch)) return kNetwork;
  if (!block::can_serve(p, launch)) return kMerge;

  const int slices = block::slice_count(p, launch);
  if (cluster::can_serve(p, launch) && suits_cluster(p, slices, launch)) return kCluster;

  // A large k allows few slices, and so few blocks. Merging reads a row with the whole GPU.
  const bool starved =
      2 * p.outer * p.inner * slices < launch.multiprocessors() && p.length / slices > for_merge::kLongSlice;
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
