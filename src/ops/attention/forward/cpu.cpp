#include "cpu/isa.h"
#include "cpu/team.h"
#include "ops/attention/forward/cpu_kernels.h"

// One kernel, in cpu_simd.cpp, serves every shape. Threads take ranges of rows: one head of one query each.
namespace perceptops::attention {
namespace {

void run(const Problem& p, const Call& call) {
  const SampleLevels levels(p);
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  const cpu::Team team(call.context, forward_nanoseconds(p));
  team.parallel_ranges(
      p.batch * p.queries * p.heads,
      [&](std::int64_t begin, std::int64_t end, int /*member*/) { kernels.attend(p, levels, begin, end); });
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = nullptr, .run = run};

}  // namespace perceptops::attention
