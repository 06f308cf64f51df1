#include "reference/masks.h"
#include "support/suite.h"

namespace perceptops::test {
namespace {

constexpr int kNoPrototypes = -1;

enum class Windows : std::uint8_t { kNone, kOne, kEach, kTensor };

struct Scene {
  int batch = 2, masks = 3;
  int map_height = 10, map_width = 12;
  int height = 37, width = 45;
  int prototypes = 5;
  bool boxes = true;
  Windows windows = Windows::kNone;
  double junk = 0;  ///< The share of coefficients, boxes and counts that are NaN or wild.

  /// Small whole numbers. With a scale that is a power of two, all sums are then exact, and some are 0.
  bool whole = false;
};

/// In eighths, so that they are exact.
AttributeValue random_windows(Random& random, const Scene& scene, int count) {
  AttributeValue numbers;
  for (int i = 0; i < count; ++i) {
    const int width = random.integer(1, 8 * scene.map_width);
    const int height = random.integer(1, 8 * scene.map_height);
    const int left = random.integer(0, 8 * scene.map_width - width);
    const int top = random.integer(0, 8 * scene.map_height - height);
    numbers.insert(numbers.end(), {left / 8.0, top / 8.0, width / 8.0, height / 8.0});
  }
  return numbers;
}

Case draw(Random& random, const Scene& scene) {
  const auto type = [&] { return random.pick({kF32, kF16, kBf16}); };
  const auto value = [&](Index /*i*/) { return scene.whole ? random.integer(-3, 3) : random.real(-1, 1); };
  const auto edge = [&](Index i) {
    if (random.chance(scene.junk)) return random.junk_float();
    const double place = (i % 4 < 2 ? random.real(-0.3, 0.6) : random.real(0.4, 1.3)) *
                         (i % 2 == 0 ? scene.width : scene.height);
    return random.chance(0.3) ? std::round(place) : place;
  };
  const bool weighted = scene.prototypes != kNoPrototypes;
  Case made{
      text("junk ", scene.junk), {{"size", {1.0 * scene.height, 1.0 * scene.width}}}, std::vector<Array>(5)};
  made.inputs[0] = Array(
      type(), {scene.batch, weighted ? scene.prototypes : scene.masks, scene.map_height, scene.map_width},
      value);
  if (weighted) {
    made.inputs[1] = Array(type(), {scene.batch, scene.masks, scene.prototypes},
                           [&](Index i) { return random.chance(scene.junk / 4) ? kNan : value(i); });
  }
  if (scene.boxes) made.inputs[2] = Array(type(), {scene.batch, scene.masks, 4}, edge);
  if (scene.junk > 0) {
    made.inputs[3] = Array(kI32, {scene.batch}, [&](Index /*i*/) {
      return random.chance(scene.junk) ? random.junk_int() : random.integer(scene.masks / 2, scene.masks);
    });
  }
  if (scene.windows == Windows::kTensor) {
    made.inputs[4] = Array::of(kF32, {scene.batch, 4}, random_windows(random, scene, scene.batch));
  } else if (scene.windows != Windows::kNone) {
    made.attributes["window"] =
        random_windows(random, scene, scene.windows == Windows::kOne ? 1 : scene.batch);
  }
  // As views of a head whose last axis has the anchors.
  if (weighted && scene.boxes && random.chance(0.5)) {
    const Shape strides{Index{scene.masks} * (scene.prototypes + 4), 1, scene.masks};
    made.strides = {{}, strides, strides};
  }
  return made;
}

/// Draws again while float32 could turn the sign of some logit.
Cases of_scenes(Random& random, const std::vector<Scene>& scenes) {
  Cases cases;
  for (const Scene& scene : scenes) {
    Case& made = cases.emplace_back(draw(random, scene));
    while (!scene.whole && scene.prototypes != 0 &&
           std::ranges::any_of(reference::masks::mask_logits(made.attributes, made.inputs),
                               [](double logit) { return std::abs(logit) < 3e-6; })) {
      made = draw(random, scene);
    }
  }
  return cases;
}

Cases sizes(Random& random) {
  Cases cases = of_scenes(random, {{.batch = 0},
                                   {.masks = 0},
                                   {.prototypes = 0},
                                   {1, 4, 1, 1, 1, 1, kNoPrototypes, false},
                                   {1, 4, 3, 9, 1, 70, 2, false},
                                   {1, 4, 9, 3, 70, 1, kNoPrototypes},
                                   {1, 2, 40, 48, 160, 192, 33, true, Windows::kNone, 0, true},
                                   {1, 2, 4, 10, 16, 640, kNoPrototypes, false, Windows::kNone, 0, true},
                                   {1, 2, 75, 300, 75, 300, kNoPrototypes, false, Windows::kNone, 0, true},
                                   {1, 2, 130, 250, 9, 21, 2},
                                   {1, 600, 2, 2, 3, 3, 1},
                                   {1}});
  for (Array& input : cases.back().inputs) {
    if (input.present()) input.shape = Shape(input.shape.begin() + 1, input.shape.end());
  }
  cases.back().strides.clear();
  return cases;
}

Cases windows_and_junk(Random& random) {
  std::vector<Scene> scenes{{66, 1, 4, 5, 6, 7, 2, false, Windows::kEach}};
  for (const Windows windows : {Windows::kOne, Windows::kEach, Windows::kTensor}) {
    scenes.push_back({.prototypes = kNoPrototypes, .boxes = false, .windows = windows});
    scenes.push_back({.batch = 4, .masks = 6, .windows = windows, .junk = 0.15});
  }
  Cases cases = of_scenes(random, scenes);
  cases.push_back(cases.back());
  cases.back().cpu_refuses = true;
  for (Index i = 0; i < 4; ++i)
    cases.back().inputs[4].set(i * 5, random.pick({kNan, kInf, -kInf, 3e38, -5e9}));

  // Infinite logits keep their sign. None of these pixels gives one a weight of zero.
  cases.push_back(of_scenes(random, {{1, 2, 6, 6, 24, 24, kNoPrototypes, false}})[0]);
  cases.back().inputs[0].set(2 * 6 + 3, kInf);
  cases.back().inputs[0].set(8 * 6 + 2, -kInf);
  return cases;
}

Cases heavy_sizes(Random& random) {
  std::vector<Scene> scenes{{1, 3, 160, 160, 640, 640, 32}, {1, 2, 33, 60, 1056, 1920, kNoPrototypes, false},
                            {1, 2, 3, 4096, 6, 65536, 2},   {1, 2, 9000, 2, 18000, 4, 2},
                            {1, 1, 512, 8192, 4, 64, 2},    {1, 2, 4, 4, 8, 8, 4096},
                            {300, 230, 1, 2, 2, 4, 1}};
  for (Scene& scene : scenes) scene.whole = true;
  for (int i = 0; i < 60; ++i) {
    scenes.push_back({random.size(2), random.size(3), random.size(100), random.size(100), random.size(130),
                      random.size(200), random.pick({kNoPrototypes, 1, 6}), random.chance(0.7),
                      static_cast<Windows>(random.integer(0, 3)), random.pick({0.0, 0.1})});
  }
  return of_scenes(random, scenes);
}

/// Runs take 8 bytes for each column of each mask.
std::vector<WorkspaceSweep> workspace_sweeps() {
  return {
      {{1, 300, 160, 3000, 4000}, {32, 1000, 1000, 20000, 20000}, [](const std::vector<int>& n, DType dtype) {
         return Sketch{{{"size", {1.0 * n[3], 1.0 * n[4]}}},
                       {{nullptr, dtype, {n[0], n[1], n[2], n[2]}}},
                       8.0 * n[0] * n[1] * (n[4] + 2) + 1024};
       }}};
}

/// The masks, and then the maps, pass 2^31 elements.
std::vector<HugeCase> huge_cases(Random& random) {
  std::vector<HugeCase> cases;
  for (Case& unit : of_scenes(random, {{1, 3, 20, 25, 160, 200, 4, true, Windows::kNone, 0, true},
                                       {1, 3, 160, 200, 20, 25, 4, true, Windows::kNone, 0, true}})) {
    unit.inputs.resize(3);
    unit.strides.clear();
    cases.push_back({unit, {0, 0, 0}});
  }
  return cases;
}

Outline sample(const Sizes& s) {
  const Index planes = s.node == "PerceptopsInstanceMasks" ? s.a : s.b;
  return {{{"size", {5, 6}}, {"window", {0, 0, 1, 1}}},
          {{s.n, planes, s.c, s.d}, {s.n, s.a, s.b}, {s.n, s.a, 4}, {s.n}}};
}

const std::vector<Group> kGroups{
    {"sizes", sizes}, {"windows_and_junk", windows_and_junk}, {"heavy_sizes", heavy_sizes}};

Cases as_halves(Random& random) {
  Cases cases = sizes(random);
  for (Case& each : cases) each.attributes["dtype"] = one(1);
  return cases;
}

const bool kAddedMasks = add_suite({.op = "instance_masks",
                                    .sample = sample,
                                    .reference = reference::masks::instance_masks,
                                    .groups = {kGroups[0], kGroups[1], kGroups[2], {"as_halves", as_halves}},
                                    .workspace_sweeps = workspace_sweeps,
                                    .huge_cases = huge_cases});

const bool kAddedRuns = add_suite({.op = "mask_runs",
                                   .sample = sample,
                                   .reference = reference::masks::mask_runs,
                                   .groups = kGroups,
                                   .workspace_sweeps = workspace_sweeps});

}  // namespace
}  // namespace perceptops::test
