#include "cases/rotated_scene.h"
#include "reference/rotated_boxes.h"
#include "support/suite.h"

namespace perceptops::test {
namespace {

constexpr int kAligned = -1;

Case make(Random& random, const RotatedScene& scene, int overlap, int rows, int columns) {
  return {text("size ", scene.size, ", thinness ", scene.thinness, ", origin ", scene.origin, ", jitter ",
               scene.jitter),
          {{"aligned", one(columns == kAligned)}, {"overlap", one(overlap)}},
          {scene.boxes(random, {rows}), scene.boxes(random, {columns == kAligned ? rows : columns})}};
}

Cases sizes(Random& random) {
  Cases cases;
  for (const auto& [rows, columns] :
       {std::pair{0, 3}, {3, 0}, {0, kAligned}, {1, 1}, {33, 17}, {70, 300}, {2, 4200}, {301, kAligned}}) {
    const RotatedScene scene{.width = random.pick({7, 9}), .dtype = random.pick({kF32, kF16, kBf16})};
    for (const int overlap : {0, 1, 2}) cases.push_back(make(random, scene, overlap, rows, columns));
  }
  Case& strided = cases.emplace_back(make(random, {}, 0, 20, 30));
  strided.inputs[1] = RotatedScene{.width = 8, .dtype = kF16}.boxes(random, {30});
  strided.strides = {{1, 20}, {17, 2}};
  return cases;
}

Cases degenerate(Random& random) {
  Cases cases;
  for (const double jitter : {0.0, 1e-6, 0.3}) {
    for (RotatedScene scene : std::vector<RotatedScene>{{},
                                                        {.thinness = 1},
                                                        {.thinness = 95},
                                                        {.size = 900, .thinness = 1e5},
                                                        {.origin = 3e6},
                                                        {.size = 0.02},
                                                        {.size = 1e-30},
                                                        {.size = 1e30}}) {
      scene.width = 7;
      scene.objects = 3;
      scene.jitter = jitter;
      for (const int overlap : {0, 1, 2}) cases.push_back(make(random, scene, overlap, 30, 40));
    }
  }
  return cases;
}

Cases junk(Random& random) {
  Cases cases;
  for (const int columns : {90, kAligned}) {
    for (const int overlap : {0, 1})
      cases.push_back(make(random, {.width = 7, .objects = 2, .junk = 0.1}, overlap, 90, columns));
    cases.push_back(make(random, {.objects = 2, .junk = 0.1, .dtype = kF16}, 2, 90, columns));
  }
  return cases;
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  return {{{1000, 1000}, {1 << 19, 1 << 19}, [](const std::vector<int>& n, DType dtype) {
             return Sketch{
                 {}, {{nullptr, dtype, {n[0], 5}}, {nullptr, dtype, {n[1], 5}}}, 48.0 * n[1] + 1024};
           }}};
}

std::vector<HugeCase> huge_cases(Random& random) {
  return {{make(random, {.objects = 100}, 0, 101, 5001), {0, kOnce}}};
}

Outline sample(const Sizes& s) { return {{}, {{s.n, 5}, {s.a, 7}}}; }

const bool kAdded = add_suite({.op = "rotated_iou",
                               .sample = sample,
                               .reference = reference::rotated_iou,
                               .groups = {{"sizes", sizes}, {"degenerate", degenerate}, {"junk", junk}},
                               .workspace_sweeps = workspace_sweeps,
                               .huge_cases = huge_cases,
                               .devices_agree_on_floats = true});

}  // namespace
}  // namespace perceptops::test
