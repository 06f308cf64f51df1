#include "cpu/team.h"
#include "ops/points/coords/problem.h"

namespace perceptops::voxel_coords {
namespace {

constexpr std::int64_t kNanosecondsPerPoint = 3;

void run(const Problem& problem, const Call& call) {
  const cpu::Team team(call.context, problem.count * kNanosecondsPerPoint);
  team.parallel_ranges(problem.count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
    const Problem p = problem;  // which the stores cannot change
    for (std::int64_t point = begin; point < end; ++point) p.write(point);
  });
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = nullptr, .run = run};

}  // namespace perceptops::voxel_coords
