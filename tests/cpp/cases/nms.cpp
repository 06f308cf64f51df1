#include <algorithm>
#include <cmath>

#include "cases/nms_scene.h"
#include "reference/nms.h"

namespace perceptops::test {
namespace {

const std::vector<Scores> kScoreKinds{Scores::kSparse,    Scores::kUniform,   Scores::kTied,
                                      Scores::kFewValues, Scores::kAscending, Scores::kDescending,
                                      Scores::kNearOne,   Scores::kNearZero};

Attributes keeping(int boxes, const Attributes& others = {}) {
  return with({{"max_output_boxes", one(boxes)}, {"score_threshold", one(0)}}, others);
}

/// With random types.
Cases of_scenes(Random& random, std::vector<Scene> scenes) {
  Cases cases;
  for (Scene& scene : scenes) {
    scene.types = random.pick(type_combinations("nms"));
    cases.push_back(make_case(random, scene));
  }
  return cases;
}

Scene random_scene(Random& random, int elements) {
  Scene scene;
  scene.anchors = random.size(std::min(elements, 20000));
  scene.classes = random.size(std::min(elements / scene.anchors, 200));
  scene.batch = random.size(std::min(elements / scene.anchors / scene.classes, 40));
  scene.objects = random.size(scene.anchors);
  scene.scores = random.pick(kScoreKinds);
  scene.attributes = {{"score_threshold", one(random.pick({0.0, 0.001, 0.25, 0.5, 0.9}))},
                      {"iou_threshold", one(random.pick({0.0, 0.2, 0.45, 0.7, 1.0}))},
                      {"max_output_boxes", one(random.size(2000))},
                      {"max_candidates", one(random.chance(0.4) ? random.size(6000) : 0)},
                      {"background_class", one(random.chance(0.3) ? random.integer(0, scene.classes) : -1)}};
  for (const char* flag : {"class_agnostic", "sigmoid", "box_format"})
    scene.attributes[flag] = one(random.chance(0.4));
  scene.box_classes = random.pick({0, 1, scene.classes});
  scene.anchor_batch = random.pick({0, 0, 1, scene.batch});
  if (random.chance(0.2)) scene.thresholds = {random.real(), random.real()};
  scene.junk = random.pick({0.0, 0.0, 0.02});
  for (const char* flag : {"best_class_only", "strict"}) scene.attributes[flag] = one(random.chance(0.3));
  if (random.chance(0.3)) scene.attributes["max_per_class"] = one(random.size(300));
  if (random.chance(0.1)) scene.attributes["score_threshold"] = one(-kInf);
  if (scene.classes == 1 && random.chance(0.7)) scene.labels = random.size(500);
  scene.lying = random.pick({Lying::kDense, Lying::kChannelsFirst, Lying::kChannelsLast});
  return scene;
}

Cases at_random(Random& random, int count, int elements) {
  std::vector<Scene> scenes(count);
  for (Scene& scene : scenes) scene = random_scene(random, elements);
  return of_scenes(random, scenes);
}

/// Images lie in different places, with boxes too small for float32 there and scores that tie in it.
Cases map_coordinates(Random& random) {
  Cases cases;
  for (int i = 0; i < 12; ++i) {
    const bool centered = i % 2 == 1;
    const int anchors = i == 0 ? 2500 : random.size(400);
    Case& made = cases.emplace_back(
        make_case(random, {.batch = 3,
                           .anchors = anchors,
                           .objects = i == 0 ? 2000 : 30,
                           .scores = Scores::kFewValues,
                           .attributes = {{"box_format", one(centered)},
                                          {"max_output_boxes", one(i == 0 ? 2400 : 100)},
                                          {"best_class_only", one(i % 4 == 2)}},
                           .types = {kF64, kF64, kF64},
                           .anchor_batch = i % 6 == 5 ? 3 : 0,
                           .thresholds = i % 4 == 3 ? std::vector{0.3, 0.2} : std::vector<double>{},
                           .junk = i % 3 == 1 ? 0.02 : 0}));
    Array& placed = made.inputs[i % 6 == 5 ? 2 : 0];
    for (Index at = 0; at < placed.size(); ++at) {
      const double origin = std::array{0.0, 139.7, -5.4e6}[at / 4 / anchors];
      placed.set(at, placed[at] * 1e-6 + (centered && at % 4 >= 2 ? 0 : origin));
    }
    Array& scores = made.inputs[1];
    for (Index at = 0; at < scores.size(); ++at)
      scores.set(at, scores[at] * (1 + 1e-13 * random.integer(0, 500)));
  }
  return cases;
}

Cases types_and_options(Random& random) {
  Cases cases;
  int turn = 0;
  for (const std::vector<DType>& types : type_combinations("nms")) {
    if (types.back() != kI32) continue;  // the labels' type
    for (const int anchor_batch : {0, 1 + turn % 2}) {
      ++turn;
      const Attributes options{{"box_format", one(turn / 2 % 2)},
                               {"sigmoid", one(turn % 3 == 0)},
                               {"class_agnostic", one(turn % 5 == 0)},
                               {"background_class", one(turn % 4 - 1)}};
      cases.push_back(make_case(random, {.batch = 2,
                                         .anchors = 96 + turn % 3,
                                         .objects = 15,
                                         .attributes = options,
                                         .types = types,
                                         .box_classes = random.pick({0, 1, 3}),
                                         .anchor_batch = anchor_batch}));
    }
    ++turn;
  }
  return cases;
}

Cases sizes(Random& random) {
  return of_scenes(random, {{.batch = 0},
                            {.batch = 2, .anchors = 0},
                            {.batch = 2, .classes = 0},
                            {.anchors = 1, .classes = 1, .attributes = keeping(1)},
                            {.batch = 3, .anchors = 1, .classes = 131, .attributes = keeping(200)},
                            {.batch = 37, .anchors = 7, .classes = 1, .objects = 3, .attributes = keeping(3)},
                            {.classes = 1, .attributes = {{"background_class", one(0)}}},
                            {.attributes = {{"score_threshold", one(2)}}},
                            {.batch = 2, .anchors = 1001, .classes = 80, .scores = Scores::kSparse},
                            {.anchors = 2500, .classes = 1, .objects = 20, .attributes = keeping(300)},
                            {.anchors = 700, .classes = 2, .objects = 5000, .attributes = keeping(1100)}});
}

/// Lines of whole vectors and of odd lengths. Ties cross the classes, which memory then has in the wrong
/// order.
Cases heads(Random& random) {
  std::vector<Scene> scenes;
  for (const Lying lying : {Lying::kDense, Lying::kChannelsFirst, Lying::kChannelsLast}) {
    for (const Scores scores : {Scores::kSparse, Scores::kTied, Scores::kFewValues}) {
      for (const int best : {0, 1}) {
        scenes.push_back({.batch = 2,
                          .anchors = random.pick({96, 131, 1100}),
                          .classes = random.pick({2, 17, 41}),
                          .objects = 12,
                          .scores = scores,
                          .attributes = keeping(40, {{"best_class_only", one(best)},
                                                     {"score_threshold", one(random.pick({-kInf, 0.25}))},
                                                     {"max_candidates", one(random.pick({0, 70}))},
                                                     {"background_class", one(random.pick({-1, 0, 16}))}}),
                          .junk = random.pick({0.0, 0.05}),
                          .lying = lying});
      }
    }
  }
  return of_scenes(random, scenes);
}

Cases labels_and_caps(Random& random) {
  std::vector<Scene> scenes;
  for (const int labels : {0, 3, 200}) {
    for (const int cap : {0, 1, 40}) {
      for (const int agnostic : {0, 1}) {
        scenes.push_back({.batch = 2,
                          .anchors = random.pick({70, 1300}),
                          .classes = labels > 0 ? 1 : 3,
                          .objects = 150,
                          .attributes = keeping(300, {{"max_per_class", one(cap)},
                                                      {"class_agnostic", one(agnostic)},
                                                      {"max_candidates", one(random.pick({0, 0, 50}))},
                                                      {"background_class", one(random.pick({-1, 1}))}}),
                          .labels = labels});
      }
    }
  }
  return of_scenes(random, scenes);
}

/// Boxes of many sizes over a wide plane, so that most stay and a grid has several levels.
Case scattered(Random& random, int count, double iou_threshold, int labels, double junk) {
  Case made =
      make_case(random, {.anchors = count,
                         .classes = 1,
                         .scores = random.pick({Scores::kUniform, Scores::kFewValues, Scores::kAscending}),
                         .attributes = keeping(count, {{"iou_threshold", one(iou_threshold)}}),
                         .labels = labels});
  const double side = 10 * std::sqrt(count);
  for (Index i = 0; i < Index{count} * 4; i += 4) {
    const double size = random.chance(0.002) ? side : std::exp(random.real(-1, 3.5));
    for (const Index axis : {0, 1}) {
      const double low = std::round(random.real(-side, side) / 8) * 4;  // on the edges of cells
      made.inputs[0].set(i + axis, low);
      made.inputs[0].set(i + axis + 2,
                         random.chance(junk) ? random.junk_float() : low + size * random.real(0.5, 1));
    }
  }
  made.note = "scattered boxes";
  return made;
}

Cases all_scattered(Random& random, int count) {
  return {scattered(random, count, 0, 0, 0), scattered(random, count, 0.1, 2, 0),
          scattered(random, count, 0.4, 0, 0.01), scattered(random, count, 0.8, 0, 0)};
}

/// Long thin boxes, which defeat a grid of squares. A few stand upright, and most touch no other.
Cases lines(Random& random, int count) {
  Cases cases = all_scattered(random, count);
  for (Case& each : cases) {
    Array& boxes = each.inputs[0];
    for (Index i = 0; i < boxes.size(); i += 4) {
      if (!std::isfinite(boxes[i + 2] + boxes[i + 3])) continue;
      const Index along = random.chance(0.001) ? 1 : 0;
      const double across = random.real(0, 8.0 * count);
      boxes.set(i + along, random.real(0, 100));
      boxes.set(i + along + 2, random.real(20000, 30000));
      boxes.set(i + 1 - along, across);
      boxes.set(i + 3 - along, across + random.real(1, 4));
    }
    each.note = "long boxes";
  }
  return cases;
}

Cases distributions(Random& random) {
  std::vector<Scene> scenes;
  for (const Scores scores : kScoreKinds) {
    scenes.push_back({.anchors = 1500, .objects = 10, .scores = scores, .attributes = keeping(60)});
  }
  for (const int cap : {1, 33, 700}) {  // they cut inside a tie
    scenes.push_back(
        {.batch = 2,
         .anchors = 600,
         .objects = 20,
         .scores = cap == 33 ? Scores::kTied : Scores::kFewValues,
         .attributes = keeping(300, {{"max_candidates", one(cap)}, {"background_class", one(1)}})});
  }
  return of_scenes(random, scenes);
}

Cases junk(Random& random) {
  std::vector<Scene> scenes;
  for (int i = 0; i < 8; ++i) {
    scenes.push_back({.batch = 2,
                      .anchors = 130,
                      .objects = 6,
                      .attributes = keeping(150, {{"box_format", one(i % 2)}, {"sigmoid", one(i % 3 == 0)}}),
                      .anchor_batch = i / 2 % 2,
                      .junk = i < 4 ? 0.1 : 0.9});
  }
  for (const std::vector<double>& thresholds : std::vector<std::vector<double>>{
           {0.6, 0.3}, {kNan, 0.5}, {0.5, kNan}, {-kInf, -1}, {kInf, kInf}, {1, 0}}) {
    for (const int sigmoid : {0, 1}) {
      scenes.push_back({.anchors = 90,
                        .attributes = keeping(280, {{"sigmoid", one(sigmoid)}}),
                        .thresholds = thresholds,
                        .junk = 0.1});
    }
  }
  return of_scenes(random, scenes);
}

/// Scores at the threshold, as rounded to their type, and one step to either side.
Case at_score_threshold(Random& random, DType dtype, float threshold, bool sigmoid) {
  Case made =
      make_case(random, {.anchors = 50,
                         .classes = 1,
                         .objects = 1000,
                         .attributes = {{"score_threshold", one(threshold)}, {"sigmoid", one(sigmoid)}},
                         .types = {kF32, dtype, kF32}});
  Array& scores = made.inputs[1];
  for (Index i = 0; i < scores.size(); ++i) {
    scores.set(i, sigmoid ? static_cast<float>(std::log(double{threshold / (1 - threshold)})) : threshold);
    scores.set_bits(i, scores.bits(i) + i % 3 - 1);
  }
  made.note = "scores at the threshold";
  return made;
}

/// Pairs of boxes whose float32 IoUs are all within a few steps of the threshold, and often equal to it.
Case at_iou_threshold(Random& random, float threshold) {
  constexpr int kPairs = 64;
  Case made = make_case(random, {.anchors = 2 * kPairs,
                                 .classes = 1,
                                 .attributes = keeping(2 * kPairs, {{"iou_threshold", one(threshold)}})});
  for (Index pair = 0; pair < kPairs; ++pair) {
    const double width = random.real(1, 100);
    const double top = static_cast<double>(pair) * 200;
    const double bottom = top + random.real(1, 100);
    const double shift = width * (1 - threshold) / (1 + threshold);
    Index next = pair * 8;
    for (const double value : {0.0, top, width, bottom, shift, top, shift + width, bottom})
      made.inputs[0].set(next++, value);
  }
  made.note = "IoUs at the threshold";
  return made;
}

Cases at_thresholds(Random& random) {
  Cases cases;
  for (const DType dtype : {kF32, kF16, kBf16}) {
    cases.push_back(at_score_threshold(random, dtype, 0.3F, false));
    cases.push_back(at_score_threshold(random, dtype, dtype == kF16 ? 0.7F : 0.1F, true));
  }
  for (const float threshold : {0.0F, 0.45F, 0.5F, 0.7F, 1.0F})
    cases.push_back(at_iou_threshold(random, threshold));
  for (Case each : Cases(cases)) {
    each.attributes["strict"] = one(1);
    cases.push_back(each);
  }
  return cases;
}

/// Each box overlaps only its neighbours, so that each decision hangs on the one before.
Cases chain(Random& random, int length) {
  Case made = make_case(
      random,
      {.anchors = length, .classes = 1, .scores = Scores::kDescending, .attributes = keeping(length)});
  for (Index i = 0; i < Index{length} * 4; ++i) {
    made.inputs[0].set(i, static_cast<double>((i % 2 == 0 ? i / 4 : 0) + (i % 4 < 2 ? 0 : 4)));
  }
  made.note = "a chain";
  return {made};
}

Cases heavy_all_candidates(Random& random) {
  std::vector<Scene> scenes;
  for (const Scores scores : kScoreKinds) {
    scenes.push_back(
        {.anchors = 8400, .classes = 80, .objects = 300, .scores = scores, .attributes = keeping(300)});
    scenes.push_back(
        {.batch = 2,
         .anchors = 4001,
         .classes = 21,
         .objects = 8,
         .scores = scores,
         .attributes = keeping(1000, {{"max_candidates", one(random.pick({1024, 5000, 30000}))}})});
  }
  return of_scenes(random, scenes);
}

Cases heavy_mostly_suppressed(Random& random) {
  std::vector<Scene> scenes;
  for (const Scores scores : kScoreKinds) {
    scenes.push_back(
        {.anchors = 40000, .classes = 1, .objects = 30, .scores = scores, .attributes = keeping(500)});
  }
  scenes.push_back({.batch = 3, .anchors = 3000, .classes = 40, .objects = 2, .attributes = keeping(1000)});
  scenes.push_back({.anchors = 3000,
                    .classes = 80,
                    .objects = 12,
                    .attributes = keeping(100, {{"class_agnostic", one(1)}})});
  return of_scenes(random, scenes);
}

Cases heavy_many_kept(Random& random) {
  return of_scenes(random,
                   {{.anchors = 20000, .classes = 1, .objects = 1500, .attributes = keeping(2000)},
                    {.batch = 2, .anchors = 9000, .classes = 1, .objects = 9000, .attributes = keeping(5000)},
                    {.anchors = 2000,
                     .classes = 30,
                     .objects = 2000,
                     .scores = Scores::kFewValues,
                     .attributes = keeping(20000)},
                    {.anchors = 6000,
                     .classes = 2,
                     .scores = Scores::kTied,
                     .attributes = keeping(13000, {{"iou_threshold", one(1.5)}})}});
}

Cases heavy_batches(Random& random) {
  return of_scenes(
      random,
      {{.batch = 1100, .anchors = 101, .classes = 5, .attributes = {{"max_output_boxes", one(20)}}},
       {.batch = 66000, .anchors = 3, .classes = 2, .objects = 2, .attributes = keeping(2)},
       {.batch = 150, .anchors = 2100, .classes = 4, .objects = 12, .attributes = keeping(100)},
       {.batch = 8, .anchors = 8400, .classes = 80, .scores = Scores::kSparse},
       {.anchors = 49104,
        .classes = 90,
        .objects = 100,
        .scores = Scores::kSparse,
        .attributes = {{"sigmoid", one(1)}, {"box_format", one(1)}},
        .anchor_batch = 1},
       {.batch = 2,
        .anchors = 8400,
        .classes = 80,
        .scores = Scores::kSparse,
        .lying = Lying::kChannelsFirst},
       {.anchors = 140001,
        .classes = 5,
        .scores = Scores::kSparse,
        .attributes = {{"best_class_only", one(1)}},
        .lying = Lying::kChannelsFirst},
       {.batch = 2, .anchors = 300, .classes = 1203, .attributes = keeping(300), .box_classes = 1203}});
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  const auto sketch = [](const std::vector<int>& n, DType dtype) {
    const Input scores{nullptr, dtype, {n[0], n[1], n[2]}};
    const int class_cap = n[4] / 3;
    const Attributes options{{"best_class_only", one(n[4] > 1)}, {"max_per_class", one(class_cap)}};
    return Sketch{keeping(n[3], options),
                  {{nullptr, dtype, {n[0], n[1], 4}}, scores},
                  workspace_bound(scores, n[3]) + (n[4] > 1 ? 8.0 * n[0] * (n[1] + n[2]) : 0)};
  };
  std::vector<WorkspaceSweep> sweeps;
  for (const int options : {1, 2, 3}) {
    sweeps.push_back(
        {{4, 8400, 80, 100}, {1100, 300000, 1500, 5000}, [=](std::vector<int> sizes, DType dtype) {
           sizes.push_back(options);
           return sketch(sizes, dtype);
         }});
  }
  return sweeps;
}

std::vector<HugeCase> huge_cases(Random& random) {
  Case made = make_case(
      random,
      {.batch = 3, .anchors = 8401, .classes = 81, .scores = Scores::kSparse, .types = {kF16, kF16, kF16}});
  Case per_class = make_case(
      random, {.batch = 3, .anchors = 1001, .classes = 81, .types = {kF16, kF16, kF16}, .box_classes = 81});
  return {{made, {0, 0, kOnce, kOnce}}, {per_class, {0, 0, kOnce, kOnce}}};
}

Outline sample(const Sizes& s) {
  if (s.node == "PerceptopsLabeledNMS")
    return {{}, {{s.n, s.a, 4}, {s.n, s.a, 1}, {1, s.a, 4}, {2}, {s.n, s.a}}};
  return {{}, {{s.n, s.a, 4}, {s.n, s.a, s.b}, {1, s.a, 4}, {2}}};
}

const bool kAdded =
    add_suite({.op = "nms",
               .sample = sample,
               .reference = reference::nms,
               .groups = {{"types_and_options", types_and_options},
                          {"map_coordinates", map_coordinates},
                          {"sizes", sizes},
                          {"heads", heads},
                          {"labels_and_caps", labels_and_caps},
                          {"scattered", [](Random& r) { return all_scattered(r, 1500); }},
                          {"heavy_scattered", [](Random& r) { return all_scattered(r, 12000); }},
                          {"heavy_lines", [](Random& r) { return lines(r, 7000); }},
                          {"distributions", distributions},
                          {"at_thresholds", at_thresholds},
                          {"chain", [](Random& r) { return chain(r, 300); }},
                          {"junk", junk},
                          {"heavy_chain", [](Random& r) { return chain(r, 5001); }},
                          {"heavy_all_candidates", heavy_all_candidates},
                          {"heavy_mostly_suppressed", heavy_mostly_suppressed},
                          {"heavy_many_kept", heavy_many_kept},
                          {"heavy_batches", heavy_batches},
                          {"heavy_random", [](Random& r) { return at_random(r, 120, 100000); }}},
               .workspace_sweeps = workspace_sweeps,
               .huge_cases = huge_cases,
               .devices_agree_on_floats = true});

}  // namespace
}  // namespace perceptops::test
