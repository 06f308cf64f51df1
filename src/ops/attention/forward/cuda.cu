// Chooses among the forms of the gather. cuda_gather_kernel.cuh tells how it works.

#include <array>

#include "core/workspace.h"
#include "cuda/vectors.cuh"
#include "ops/attention/forward/cuda_gather.cuh"
#include "ops/attention/forward/cuda_order.cuh"

namespace perceptops::attention {
namespace {

using cuda::kScalar;
using cuda::kVector;

constexpr std::array kKernels{kScalar, kVector, kSplit, kOrdered};

__global__ void write_zeros(std::uint16_t* output, std::int64_t count) {
  cuda::await_previous_kernel();
  cuda::fill_zero(output, count, cuda::grid_thread(), cuda::grid_threads());
}

void run(const Problem& p, const Call& call) {
  const cuda::Launcher launch(call);
  const std::int64_t items = p.batch * p.queries * p.heads;
  const auto element_bytes = static_cast<int>(size_of(p.value_type));
  if (p.pixels == 0 || p.samples == 0) {
    return launch(write_zeros, {launch.multiprocessors(), cuda::kMaxThreads},
                  static_cast<std::uint16_t*>(p.output), items * p.channels * element_bytes / 2);
  }
  const std::string_view forced = call.choice.kernel;
  const bool vectors = forced != kScalar && p.channels * element_bytes % cuda::kVectorBytes == 0 &&
                       cuda::is_aligned(p.value) && cuda::is_aligned(p.output) &&
                       cuda::is_aligned(p.locations, 2 * size_of(p.location_type)) &&
                       (!p.fused || cuda::is_aligned(p.references.points, 2 * size_of(p.references.type)));
  const int channel_lanes = vectors ? p.channels * element_bytes / cuda::kVectorBytes : p.channels;
  const auto [plan, grid] = plan_gather(p, channel_lanes, max_gather_threads(element_bytes), forced, launch,
                                        Workspace(call.context));
  (p.fused ? gather_fused : gather)(p, plan, vectors, grid, launch);
}

}  // namespace

const Backend<Problem> kCudaBackend{kKernels, [](const Problem& p) { return order_workspace_size(p); }, run};

}  // namespace perceptops::attention
