#include <array>

#include "ops/points/voxelize/cuda_job.cuh"

namespace perceptops::voxelize {
namespace {

constexpr std::string_view kDirect = "direct";
constexpr std::string_view kHashed = "hashed";
constexpr std::string_view kSelecting = "selecting";
constexpr std::array kKernels{kDirect, kHashed, kSelecting};

/// The last kernel takes about this share of the time, and so of the zeros.
constexpr int kLatePercent = 45;

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  Workspace workspace(call.context);
  const bool staged = p.feature_count <= kMaxStagedFeatures && p.max_points * p.feature_count % 4 == 0 &&
                      cuda::is_aligned(p.features);
  Job job{.p = p,
          .scratch = Scratch(p, workspace),
          .hashed = true,
          .staged = staged,
          .background_zeros = staged && launch.hopper(),
          .late_rows = static_cast<unsigned>(std::int64_t{p.max_voxels} * kLatePercent / 100)};
  if (call.choice.kernel != kHashed) job.avoid_hashing();
  group_points(job, launch);
  write_rows(job, call.choice.kernel == kSelecting, launch);
}

}  // namespace

const Backend<Problem> kCudaBackend{kKernels, size_of_scratch<Scratch, Problem>, run};

}  // namespace perceptops::voxelize
