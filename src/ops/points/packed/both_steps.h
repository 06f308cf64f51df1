#pragma once

#include <numeric>
#include <vector>

#include "core/workspace.h"
#include "ops/points/packed/problem.h"

namespace perceptops::packed_voxels {

/// Copies counts from the call's device to the host.
using ReadCounts = void (*)(const Call&, void* target, const void* source, std::size_t bytes);

/// The backend of VoxelizePacked, made of one device's two steps. The assignment lies at the start of the
/// workspace, and the steps take turns in the rest.
template <const Backend<AssignProblem>& kAssign, const Backend<PackProblem>& kPack, ReadCounts kRead>
class BothSteps {
 public:
  static constexpr Backend<Problem> backend() {
    return {
        .kernels = {}, .workspace_size = size_of_scratch<BothSteps, Problem>, .run = fill, .count = count};
  }

  BothSteps(const Problem& p, Workspace& workspace) : assign_(p.assign), pack_(p.pack) {
    assign_.count = workspace.take<std::int32_t>(assign_.clouds.count());
    pack_.voxel_of_point = assign_.voxel_of_point = workspace.take<std::int32_t>(assign_.point_count);
    pack_.place_of_point = assign_.place_of_point = workspace.take<std::int32_t>(assign_.point_count);
    pack_.sizes = assign_.points_per_voxel = workspace.take<std::int32_t>(assign_.point_count);
    PackProblem largest = pack_;
    largest.voxel_count = static_cast<std::int32_t>(
        std::min<std::int64_t>(assign_.point_count, assign_.clouds.count() * assign_.max_voxels));
    rest_bytes_ = std::max(kAssign.workspace_size(assign_), kPack.workspace_size(largest));
    rest_ = workspace.take<std::byte>(static_cast<std::int64_t>(rest_bytes_));
  }

 private:
  static std::int64_t count(const Problem& p, const Call& call) {
    Workspace workspace(call.context);
    const BothSteps steps(p, workspace);
    kAssign.run(steps.assign_, steps.in_the_rest(call));
    std::vector<std::int32_t> counts(p.assign.clouds.tensors.size());
    kRead(call, counts.data(), steps.assign_.count, counts.size() * sizeof(std::int32_t));
    return std::reduce(counts.begin(), counts.end());
  }

  static void fill(const Problem& p, const Call& call) {
    Workspace workspace(call.context);
    const BothSteps steps(p, workspace);
    kPack.run(steps.pack_, steps.in_the_rest(call));
  }

  [[nodiscard]] Call in_the_rest(Call call) const {
    call.context.workspace = rest_;
    call.context.workspace_bytes = rest_bytes_;
    return call;
  }

  AssignProblem assign_;
  PackProblem pack_;
  std::byte* rest_;
  std::size_t rest_bytes_;
};

}  // namespace perceptops::packed_voxels
