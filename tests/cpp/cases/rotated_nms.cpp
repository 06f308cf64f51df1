#include "cases/rotated_scene.h"
#include "reference/rotated_boxes.h"
#include "support/suite.h"

namespace perceptops::test {
namespace {

/// Scores have few values, so that many tie.
Case make(Random& random, const RotatedScene& scene, const Shape& rows, Index classes,
          const Attributes& attributes) {
  return {text(scene.objects, " objects of size ", scene.size, ", junk ", scene.junk),
          with({{"iou_threshold", one(0.31)}}, attributes),
          {scene.boxes(random, rows), Array(scene.dtype, {rows[0], rows[1], classes}, [&](Index) {
             return random.chance(scene.junk) ? random.junk_float() : random.integer(0, 256) / 256.0;
           })}};
}

Cases sizes(Random& random) {
  Cases cases;
  for (const Shape& rows : {Shape{0, 9}, {2, 0}, {1, 1}, {3, 33, 1}, {2, 150, 3}, {1, 1100}}) {
    const RotatedScene scene{
        .width = random.pick({5, 9}), .objects = 40, .dtype = random.pick({kF32, kF16, kBf16})};
    cases.push_back(make(random, scene, rows, 3, {{"max_output_boxes", one(random.pick({20, 300}))}}));
  }
  for (const RotatedScene& scene : std::vector<RotatedScene>{
           {.jitter = 0}, {.thinness = 1e4}, {.origin = 3e6}, {.size = 0.02}, {.junk = 0.05}}) {
    cases.push_back(make(random, scene, {2, 200}, 2, {}));
  }
  return cases;
}

Cases map_coordinates(Random& random) {
  Cases cases;
  for (const RotatedScene& far : std::vector<RotatedScene>{{},
                                                           {.objects = 300, .origin = 900},
                                                           {.origin = 5.4e6, .junk = 0.02},
                                                           {.size = 3e-5, .origin = 139.7},
                                                           {.origin = -1e11}}) {
    RotatedScene scene = far;
    scene.width = 7;
    scene.dtype = kF64;
    for (const int overlap : {0, 1, 2}) {
      Case& made = cases.emplace_back(make(random, scene, {2, 300}, 2, {{"overlap", one(overlap)}}));
      Array& scores = made.inputs[1];
      for (Index i = 0; i < scores.size(); ++i) scores.set(i, scores[i] * (1 + 1e-12 * random.real()));
      if (overlap == 1) made.inputs.push_back(Array::of(kI32, {2}, {0, 170}));
    }
  }
  return cases;
}

Cases options(Random& random) {
  Cases cases;
  for (int i = 0; i < 24; ++i) {
    const auto sometimes = [&](double value, double otherwise = 0) {
      return one(random.chance(0.3) ? value : otherwise);
    };
    const bool labelled = random.chance(0.5);
    const Shape rows{2, random.size(700)};
    Case& made =
        cases.emplace_back(make(random, {.width = 9, .objects = random.size(100)}, rows, labelled ? 1 : 3,
                                {{"overlap", one(i % 3)},
                                 {"greedy", sometimes(0, 1)},
                                 {"iou_threshold", one(random.real(0.01, 0.8))},
                                 {"max_candidates", sometimes(150)},
                                 {"max_per_class", sometimes(9)},
                                 {"background_class", sometimes(1, -1)},
                                 {"class_agnostic", sometimes(1)},
                                 {"best_class_only", sometimes(1)},
                                 {"strict", sometimes(1)}}));
    made.inputs.push_back(random.chance(0.5) ? Array() : Array(kI32, {2}, [&](Index) {
      return random.chance(0.3) ? random.junk_int() : random.integer(0, 300);
    }));
    if (labelled)
      made.inputs.emplace_back(random.pick({kI32, kI64, kF32}), rows,
                               [&](Index) { return random.integer(-1, 3); });
    if (i % 4 == 0) made.strides = {{9 * rows[1], 1, rows[1]}};
  }
  return cases;
}

/// Sizes and options at which the GPU compares all pairs.
Cases pairs(Random& random) {
  const Attributes roomy{{"max_output_boxes", one(600)}};
  Cases cases{
      make(random, {.objects = 40, .junk = 0.02}, {3, 513}, 1, roomy),
      make(random, {.objects = 900, .dtype = kF16}, {2, 700, 3}, 3,
           with(roomy, {{"background_class", one(1)}})),
      make(random, {.objects = 60}, {1, 1500}, 1, with(roomy, {{"greedy", one(0)}, {"overlap", one(2)}})),
      make(random, {.objects = 90}, {1, 900}, 2,
           with(roomy, {{"max_candidates", one(1025)}, {"class_agnostic", one(1)}})),
      make(random, {}, {3, 600}, 1, roomy)};
  cases.back().inputs.push_back(Array::of(kI32, {3}, {-1, 129, kHighestInt}));
  cases.back().inputs.emplace_back(kI64, Shape{3, 600}, [&](Index) { return random.integer(-1, 2); });

  // A chain, in which each box's fate hangs on the one before it.
  const auto link = [](Index i) {
    return std::array{static_cast<double>(i - i % 5) / 10, 0.0, 1.0, 1.0, 0.0}[i % 5];
  };
  cases.push_back({"a chain",
                   with(roomy, {{"iou_threshold", one(0.2)}}),
                   {Array(kF32, {1, 1100, 5}, link), Array(kF32, {1, 1100, 1}, [](Index) { return 1; })}});
  return cases;
}

/// Enough stay for both devices to index them.
Cases heavy_crowds(Random& random) {
  Cases cases;
  for (const int overlap : {0, 1, 2}) {
    cases.push_back(
        make(random, {.width = 7, .objects = 3000, .jitter = 0.4}, {1, overlap == 2 ? 1200 : 4500}, 1,
             {{"overlap", one(overlap)}, {"greedy", one(overlap == 0)}, {"max_output_boxes", one(4000)}}));
  }
  return cases;
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  return {{{1, 321408, 500}, {64, 1 << 20, 1 << 16}, [](const std::vector<int>& n, DType dtype) {
             return Sketch{{{"max_output_boxes", one(n[2])}},
                           {{nullptr, dtype, {n[0], n[1], 9}}, {nullptr, dtype, {n[0], n[1], 1}}},
                           64.0 * n[0] * n[1] + 400.0 * n[2] + 18 * kMegabyte};
           }}};
}

std::vector<HugeCase> huge_cases(Random& random) {
  return {{make(random, {.width = 9, .objects = 30, .dtype = kF16}, {3, 2001}, 1, {}), {0, 0}}};
}

Outline sample(const Sizes& s) { return {{}, {{s.n, s.a, 9}, {s.n, s.a, 1}, {s.n}, {s.n, s.a}}}; }

Outline efficient_sample(const Sizes& s) { return {{}, {{s.n, s.a, 5}, {s.n, s.a, s.b}}}; }

Outline mmdeploy_sample(const Sizes& s) {
  return {{{"num_classes", count_attribute(s.b)}}, {{s.n, s.a, 1, 5}, {s.n, s.a, s.b}}};
}

const bool kAdded = add_suite({.op = "nms_rotated",
                               .sample = sample,
                               .reference = reference::nms_rotated,
                               .groups = {{"sizes", sizes},
                                          {"options", options},
                                          {"map_coordinates", map_coordinates},
                                          {"pairs", pairs},
                                          {"heavy_crowds", heavy_crowds}},
                               .workspace_sweeps = workspace_sweeps,
                               .huge_cases = huge_cases,
                               .devices_agree_on_floats = true});

Cases efficient(Random& random) {
  Cases cases;
  for (const int box_format : {0, 1}) {
    cases.push_back(make(random, {}, {2, 200}, 3, {{"box_format", one(box_format)}}));
    cases.push_back(make(random, {.dtype = kF16}, {2, 90, 3}, 3,
                         {{"box_format", one(box_format)}, {"max_candidates", one(50)}}));
  }
  return cases;
}

Cases mmdeploy(Random& random) {
  const Attributes common{{"num_classes", one(3)}, {"score_threshold", one(0.25)}};
  return {
      make(random, {}, {2, 200, 1}, 3, with(common, {{"clip_boxes", one(0)}, {"background_class", one(0)}})),
      make(random, {.size = 0.3}, {2, 700, 3}, 3, with(common, {{"max_candidates_per_class", one(40)}}))};
}

Cases mmcv(Random& random) {
  Cases cases;
  for (const Index count : {0, 1, 90, 1100}) {
    for (const DType dtype : {kF32, kF16, kF64}) {
      const RotatedScene scene{
          .objects = 200, .origin = dtype == kF64 ? 5e6 : 0, .junk = 0.01, .dtype = dtype};
      Case& made = cases.emplace_back(make(random, scene, {1, count}, 1, {}));
      made.inputs[0].shape = {count, 5};
      made.inputs[1].shape = {count};
      if (random.chance(0.5))
        made.inputs.emplace_back(kI64, Shape{count}, [&](Index) { return random.integer(-1, 1); });
    }
  }
  return cases;
}

Outline mmcv_sample(const Sizes& s) { return {{}, {{s.a, 5}, {s.a}, {s.a}}}; }

const bool kAddedMmcv = add_suite({.op = "mmcv_rotated_nms",
                                   .sample = mmcv_sample,
                                   .reference = reference::mmcv_rotated_nms,
                                   .groups = {{"sizes", mmcv}}});
const bool kAddedEfficient = add_suite({.op = "efficient_rotated_nms",
                                        .sample = efficient_sample,
                                        .reference = reference::efficient_rotated_nms,
                                        .groups = {{"codings", efficient}}});
const bool kAddedMmdeploy = add_suite({.op = "mmdeploy_rotated_nms",
                                       .sample = mmdeploy_sample,
                                       .reference = reference::mmdeploy_rotated_nms,
                                       .groups = {{"classes", mmdeploy}}});

}  // namespace
}  // namespace perceptops::test
