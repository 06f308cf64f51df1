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
    const RotatedScene scene{.width = random.pick({7, 9}), .dtype = random.pick({kF32, kF16, kBf16, kF64})};
    for (const int overlap : {0, 1, 2, 3, 4}) cases.push_back(make(random, scene, overlap, rows, columns));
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
                                                        {.size = 1e30},
                                                        {.origin = 700, .dtype = kF64},
                                                        {.origin = 5.4e6, .dtype = kF64},
                                                        {.size = 3e-5, .origin = 139.7, .dtype = kF64},
                                                        {.size = 900, .thinness = 1e5, .dtype = kF64}}) {
      scene.width = 7;
      scene.objects = 3;
      scene.jitter = jitter;
      for (const int overlap : {0, 1, 2, 3, 4}) cases.push_back(make(random, scene, overlap, 30, 40));
    }
  }
  return cases;
}

/// Without the union, a small box on the edge of a large one must be right on its own scale.
Cases unequal_sizes(Random& random) {
  Cases cases;
  for (const double large : {30.0, 1e5}) {
    const Array small(kF32, {200, 5}, [&](Index i) { return random.real(i % 5 < 2 ? -2 : 0.5, 2); });
    const Array edge =
        Array::of(kF32, {1, 5}, {large / 2 * std::cos(0.5), large / 2 * std::sin(0.5), large, large, 0.5});
    for (const int overlap : {3, 4})
      cases.push_back({text(large), {{"overlap", one(overlap)}}, {small, edge}});
  }
  return cases;
}

Cases corners(Random& random) {
  Cases cases;
  for (const double origin : {0.0, 2000.0, 5e6}) {
    const auto boxes = [&](DType dtype) {
      return Array(dtype, {50, 4}, [&](Index i) { return origin + random.real(0, 3) + (i % 4 < 2 ? 0 : 2); });
    };
    for (const int overlap : {0, 4}) {
      cases.push_back({text(origin),
                       {{"corners", one(1)}, {"overlap", one(overlap)}, {"aligned", one(origin == 0)}},
                       {boxes(kF32), boxes(random.pick({kF32, kF64}))}});
    }
  }
  return cases;
}

Cases junk(Random& random) {
  Cases cases;
  for (const int columns : {90, kAligned}) {
    for (const int overlap : {0, 1})
      cases.push_back(make(random, {.width = 7, .objects = 2, .junk = 0.1}, overlap, 90, columns));
    cases.push_back(make(random, {.objects = 2, .origin = 5e6, .junk = 0.1, .dtype = kF64}, 0, 90, columns));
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
                               .groups = {{"sizes", sizes},
                                          {"degenerate", degenerate},
                                          {"unequal_sizes", unequal_sizes},
                                          {"corners", corners},
                                          {"junk", junk}},
                               .workspace_sweeps = workspace_sweeps,
                               .huge_cases = huge_cases,
                               .devices_agree_on_floats = true});

Case with_gradient(Random& random, Case made) {
  made.attributes.erase("aligned");
  made.inputs.emplace_back(kF32, Shape{made.inputs[0].shape[0]}, [&](Index) { return random.real(-2, 2); });
  return made;
}

Cases gradients(Random& random) {
  Cases cases{with_gradient(random, make(random, {}, 0, 0, kAligned))};
  for (const int overlap : {0, 1, 3, 4}) {
    for (const DType dtype : {kF32, kF16, kBf16, kF64}) {
      const RotatedScene scene{.width = random.pick({overlap == 1 ? 7 : 5, 9}),
                               .objects = 2,
                               .origin = dtype == kF64 ? 5e6 : 0,
                               .jitter = 0.3,
                               .dtype = dtype};
      cases.push_back(with_gradient(random, make(random, scene, overlap, 130, kAligned)));
    }
    Case& equal =
        cases.emplace_back(with_gradient(random, make(random, {.width = 7}, overlap, 20, kAligned)));
    equal.inputs[1] = equal.inputs[0];
    equal.strides = {{1, 20}, {17, 2}, {3}};
  }
  return cases;
}

Outline gradient_sample(const Sizes& s) { return {{}, {{s.n, 5}, {s.n, 7}, {s.n}}}; }

const bool kAddedGradient = add_suite({.op = "rotated_iou_backward",
                                       .sample = gradient_sample,
                                       .reference = reference::rotated_iou_backward,
                                       .groups = {{"pairs", gradients}},
                                       .devices_agree_on_floats = true});

}  // namespace
}  // namespace perceptops::test
