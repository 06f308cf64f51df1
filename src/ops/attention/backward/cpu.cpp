#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/attention/backward/cpu_kernels.h"
#include "ops/attention/backward/fused.h"

// A thread takes one head of one image and goes through its queries in order, so no two threads add to the
// same pixel and every sum has a fixed order.
namespace perceptops::attention_backward {
namespace {

struct Scratch {
  Scratch(const Problem& p, Workspace& workspace)
      : shares(std::min(p.batch * p.heads, cpu::kMaxWorkspaceShares)),
        sums(workspace.take<float>(shares * plane_floats(p))) {}

  std::int64_t shares;
  float* sums;
};

void run(const Problem& p, const Call& call) {
  const attention::SampleLevels levels(p);
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const std::int64_t planes = p.batch * p.heads;
  const cpu::Team team(call.context, 3 * attention::forward_nanoseconds(p) + planes * plane_floats(p) / 2,
                       scratch.shares);
  team.parallel_for(planes, [&](std::int64_t plane, int member) {
    kernels.differentiate(p, levels, plane, scratch.sums + member * plane_floats(p));
  });
}

void run_fused(const Problem& p, const Call& call) {
  constexpr std::int64_t kNanosecondsPerSample = 10;
  Workspace workspace(call.context);
  const Unfused unfused(p, workspace);
  const auto for_each = [&](std::int64_t count, auto step) {
    const cpu::Team team(call.context, row_count(p) * p.samples * kNanosecondsPerSample);
    team.parallel_ranges(count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
      for (std::int64_t i = begin; i < end; ++i) step(p, unfused, static_cast<std::int32_t>(i), RowLanes{});
    });
  };
  for_each(row_count(p), WriteSamples{});
  run(unfused.problem(p), with_rest(call, workspace));
  for_each(row_count(p), DifferentiateRow{});
  for_each(anchor_count(p), DifferentiateAnchor{});
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};
const Backend<Problem> kFusedCpuBackend{
    .kernels = {},
    .workspace_size = fused_workspace_size<size_of_scratch<Scratch, Problem>>,
    .run = run_fused};

}  // namespace perceptops::attention_backward
