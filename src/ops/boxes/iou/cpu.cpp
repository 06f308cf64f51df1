#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/boxes/iou/cpu_kernels.h"
#include "ops/boxes/iou/rules.h"

// The boxes of b are made ready once. Each box of a then meets a vector of them at a time, and most vectors
// end at the test of their hulls.
namespace perceptops::rotated {
namespace {

constexpr std::int64_t kNanosecondsPerBox = 30;
constexpr std::int64_t kNanosecondsPerGradient = 200;

/// A row is cut into parts of so many columns, whose boxes stay in the cache from row to row.
constexpr std::int64_t kPartColumns = 4096;

struct Scratch {
  Scratch(const Problem& p, Workspace& workspace)
      : group_count(ceil_div(p.b.count, Group::kBoxes)),
        groups(workspace.take<Group>(p.aligned ? 0 : group_count)) {}

  std::int64_t group_count;
  Group* groups;
};

void fill(Group& group, const Boxes& boxes, std::int64_t number, Overlap overlap) {
  for (int place = 0; place < Group::kBoxes; ++place)
    group.set(place, boxes.at(number * Group::kBoxes + place, overlap));
}

void run_aligned(const Problem& p, const Call& call, const CpuKernels& kernels) {
  const cpu::Team team(call.context, 2 * p.a.count * kNanosecondsPerBox);
  team.parallel_ranges(
      ceil_div(p.a.count, Group::kBoxes), [&](std::int64_t begin, std::int64_t end, int /*member*/) {
        Group a{};
        Group b{};
        for (std::int64_t number = begin; number < end; ++number) {
          fill(a, p.a, number, p.overlap);
          fill(b, p.b, number, p.overlap);
          const std::int64_t first = number * Group::kBoxes;
          kernels.measure_pairs(p, a, b, first, std::min<std::int64_t>(p.a.count - first, Group::kBoxes));
        }
      });
}

void run(const Problem& p, const Call& call) {
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  if (p.aligned) return run_aligned(p, call, kernels);

  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const cpu::Team team(call.context,
                       p.a.count * p.b.count / 2 + (p.a.count + p.b.count) * kNanosecondsPerBox);
  team.parallel_ranges(scratch.group_count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
    for (std::int64_t number = begin; number < end; ++number)
      fill(scratch.groups[number], p.b, number, p.overlap);
  });
  const std::int64_t parts = ceil_div(p.b.count, kPartColumns);
  team.parallel_ranges(parts * p.a.count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t row = i % p.a.count;
      const std::int64_t first = i / p.a.count * kPartColumns;
      kernels.measure_row(p, p.a.at(row, p.overlap), row, scratch.groups, first,
                          std::min(first + kPartColumns, p.b.count));
    }
  });
}

void run_gradient(const GradientProblem& p, const Call& call) {
  const cpu::Team team(call.context, p.a.count * kNanosecondsPerGradient);
  team.parallel_ranges(p.a.count, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
    for (std::int64_t row = begin; row < end; ++row) write_gradients(p, row);
  });
}

}  // namespace

float measure_singly(const Problem& p, const Box& a, std::int64_t row, const Box& b, std::int64_t column) {
  return measure_pair(p, a, row, b, column);
}

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};
const Backend<GradientProblem> kCpuGradient{.kernels = {}, .workspace_size = nullptr, .run = run_gradient};

}  // namespace perceptops::rotated
