#include "cpu/team.h"
#include "ops/pictures/masks/cpu_kernels.h"
#include "ops/pictures/masks/runs.h"

// A thread takes a mask. Vectors find the columns that an outline may cross in a cell, and only those are
// followed.
namespace perceptops::masks {
namespace {

/// Gives each change in column i of the box to columns[i].
template <class Receiver>
void trace(const CpuKernels& kernels, const Scene& scene, const Instance& instance,
           std::vector<Receiver>& columns) {
  if (columns.empty()) return;
  std::vector<std::uint8_t> states(columns.size() + cpu::kMaxLanes);
  std::vector<std::int32_t> unsettled(states.size());
  CellRows(kernels, scene, instance)
      .for_each(instance.rows, [&](const Range& rows, const float* upper, const float* lower) {
        const std::int64_t count =
            kernels.unsettled(upper, lower, states.data(), std::ssize(columns), unsettled.data());
        for (const std::int32_t i : std::span(unsettled).first(count)) {
          bool set = states[i] != 0;
          follow(instance.down, rows, upper[i], lower[i], set, columns[i]);
          states[i] = set;
        }
      });
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (states[i] != 0) columns[i](instance.rows.end);
  }
}

/// Calls visit(number, instance, its columns) for each mask.
template <class Visit>
void for_each_mask(const Scene& scene, const RunsScratch& scratch, const Call& call, const Visit& visit) {
  const cpu::Team team(call.context, check_and_estimate(scene));
  team.parallel_for(scene.all_masks(), [&](std::int64_t number, int /*member*/) {
    visit(number, instance_of(scene, number), scratch.columns + number * scratch.pitch);
  });
}

std::int64_t count(const RunsProblem& p, const Call& call) {
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  const Scene& scene = p.scene;
  Workspace workspace(call.context);
  const RunsScratch scratch(p, workspace);
  for_each_mask(scene, scratch, call, [&](std::int64_t number, const Instance& instance, Column* cursors) {
    const auto [begin, end] = instance.columns;
    std::vector<Tally> tallies;
    for (std::int32_t x = begin; x < end; ++x) tallies.emplace_back(scene, x);
    trace(kernels, scene, instance, tallies);
    Changes before{};
    for (std::int32_t x = begin; x <= end; ++x) {
      const Step step(scene, x, x < end ? tallies[x - begin].column() : Column{},
                      x > begin && tallies[x - begin - 1].column().ends_set());
      cursors[x] = step.cursor(before);
      before = before + step.changes;
    }
    scratch.starts[number + 1] = before.count + 1;
  });
  scratch.starts[0] = 0;
  for (std::int64_t number = 0; number < scene.all_masks(); ++number)
    scratch.starts[number + 1] += scratch.starts[number];
  return checked_run_count(scratch.starts[scene.all_masks()]);
}

void fill(const RunsProblem& p, const Call& call) {
  const auto kernels = cpu::kernels_for<CpuKernels>(call.choice);
  const Scene& scene = p.scene;
  Workspace workspace(call.context);
  const RunsScratch scratch(p, workspace);
  std::copy_n(scratch.starts, scene.all_masks() + 1, p.starts);
  for_each_mask(scene, scratch, call,
                [&](std::int64_t number, const Instance& instance, const Column* cursors) {
                  const auto [begin, end] = instance.columns;
                  std::int32_t* counts = p.counts + scratch.starts[number];
                  std::vector<RunWriter> writers;
                  for (std::int32_t x = begin; x < end; ++x)
                    writers.emplace_back(scene, x, cursors[x], counts);
                  trace(kernels, scene, instance, writers);
                  RunWriter(scene, end, cursors[end], counts).end_run(scene.height * scene.width);
                });
}

}  // namespace

const Backend<RunsProblem> kRunsOnCpu{
    .kernels = {}, .workspace_size = size_of_scratch<RunsScratch>, .run = fill, .count = count};

}  // namespace perceptops::masks
