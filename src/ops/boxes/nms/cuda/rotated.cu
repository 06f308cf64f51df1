#include "ops/boxes/nms/cuda/backend.cuh"
#include "ops/boxes/nms/cuda/rotated_pairs.cuh"

namespace perceptops::rotated_nms {
namespace {

constexpr Backend<Task> kByWindows = nms::cuda_backend<Rotated>();

void run(const Task& task, const Call& call) {
  const bool by_pairs = call.choice.kernel.empty() && suits_pairs(task.p) &&
                        call.context.workspace_bytes >= pairs_workspace_size(task.p);
  (by_pairs ? suppress_by_pairs : kByWindows.run)(task, call);
}

std::size_t preferred_size(const Task& task) {
  return std::max(kByWindows.preferred_workspace_size(task), pairs_workspace_size(task.p));
}

}  // namespace

const Backend<Task> kCudaBackend{kByWindows.kernels, kByWindows.workspace_size, run, preferred_size};

}  // namespace perceptops::rotated_nms
