#include <complex>
#include <numbers>

#include "cases/rotated_scene.h"
#include "support/suite.h"

namespace perceptops::test {
namespace reference {
namespace {

bool holds(const Attributes& attributes, const Array& boxes, Index box, const Array& points, Index point) {
  for (Index i = 0; i < 7; ++i) {
    if (!std::isfinite(boxes[box + i]) || (i >= 3 && i < 6 && boxes[box + i] <= 0)) return false;
  }
  const std::complex<double> offset(points[point] - boxes[box], points[point + 1] - boxes[box + 1]);
  const std::complex<double> local = offset * std::polar(1.0, -boxes[box + 6]);
  const double middle = boxes[box + 2] + (integer(attributes, "origin") != 0 ? boxes[box + 5] / 2 : 0);
  const auto within = [](double distance, double half, bool strict) {
    const auto reached = static_cast<float>(std::abs(distance));
    return half > 0 && (strict ? reached < static_cast<float>(half) : reached <= static_cast<float>(half));
  };
  const bool strict = integer(attributes, "strict") != 0;
  const double margin = number(attributes, "margin");
  return within(local.real(), boxes[box + 3] / 2 + margin, strict) &&
         within(local.imag(), boxes[box + 4] / 2 + margin, strict) &&
         within(points[point + 2] - middle, boxes[box + 5] / 2, false);
}

std::vector<Expected> points_in_boxes(const Attributes& attributes, const std::vector<Array>& in) {
  const Index batch = in[0].shape[0];
  const Index points = in[0].shape[1];
  const Index boxes = in[1].shape[1];
  Array first(kI32, {batch, points}, [](Index) { return -1; });
  Array by_box(kI32, {batch, boxes, points});
  Array by_point(kI32, {batch, points, boxes});
  for (Index point = 0; point < batch * points; ++point) {
    for (Index box = boxes - 1; box >= 0; --box) {
      const Index row = point / points * boxes + box;
      if (!holds(attributes, in[1], row * in[1].shape[2], in[0], point * in[0].shape[2])) continue;
      first.set(point, static_cast<double>(box));
      by_box.set(row * points + point % points, 1);
      by_point.set(point * boxes + box, 1);
    }
  }
  return {Expected(std::array{first, by_box, by_point}.at(integer(attributes, "result")))};
}

}  // namespace
}  // namespace reference

namespace {

Case make(Random& random, RotatedScene scene, Index batch, Index points, Index boxes, int result) {
  scene.width = random.pick({7, 9});
  const Index channels = random.pick({3, 4});
  const double side = 1.5 * scene.size * std::sqrt(scene.objects);
  const Array cloud(scene.dtype, {batch, points, channels}, [&](Index i) {
    if (random.chance(scene.junk)) return random.junk_float();
    return scene.origin + (i % channels < 2 ? random.real(0, side) : scene.size * random.real(-0.5, 0.5));
  });
  return {text("size ", scene.size, ", origin ", scene.origin, ", junk ", scene.junk),
          {{"result", one(result)},
           {"origin", one(random.chance(0.3))},
           {"margin", one(scene.size == 4 ? random.pick({0.0, 0.25, -0.75}) : 0)}},
          {cloud, scene.boxes(random, {batch, boxes})}};
}

Cases sizes(Random& random) {
  Cases cases;
  for (const int result : {0, 1, 2}) {
    for (const auto& [batch, points, boxes] :
         {std::array{0, 5, 5}, {2, 0, 3}, {2, 9, 0}, {1, 1, 1}, {3, 257, 33}, {1, 700, 100}, {2, 70, 530}}) {
      const RotatedScene scene{.objects = 1 + boxes / 2, .dtype = random.pick({kF32, kF16, kBf16, kF64})};
      cases.push_back(make(random, scene, batch, points, boxes, result));
    }
    cases.push_back(make(random, {}, 2, 300, 20, result));
    cases.back().strides = {{1300, 1, 300}, {500, 20, 2}};
  }
  return cases;
}

Cases extremes(Random& random) {
  Cases cases;
  for (const RotatedScene& scene :
       std::vector<RotatedScene>{{.junk = 0.03},
                                 {.origin = 3e6},
                                 {.origin = 5.4e6, .junk = 0.01, .dtype = kF64},
                                 {.size = 3e-5, .origin = 139.7, .dtype = kF64}}) {
    for (const int result : {0, 1}) cases.push_back(make(random, scene, 2, 600, 30, result));
  }
  return cases;
}

/// A lattice of points, many of which lie on faces, edges and corners.
Cases faces(Random& /*random*/) {
  const Array lattice(kF32, {1, 729, 3}, [](Index i) { return i / 3 / std::array{1, 9, 81}[i % 3] % 9 - 4; });
  const Array boxes =
      Array::of(kF64, {1, 2, 7}, {0, 0, 0, 4, 2, 2, 0, 1, 0, -1, 4, 2, 6, std::numbers::pi / 2});
  Cases cases;
  for (const int strict : {0, 1}) {
    for (const int origin : {0, 1})
      cases.push_back(
          {"", {{"strict", one(strict)}, {"origin", one(origin)}, {"result", one(1)}}, {lattice, boxes}});
  }
  return cases;
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  return {{{2, 120000, 100}, {64, 1 << 22, 1 << 16}, [](const std::vector<int>& n, DType dtype) {
             return Sketch{{},
                           {{nullptr, dtype, {n[0], n[1], 4}}, {nullptr, dtype, {n[0], n[2], 7}}},
                           72.0 * n[0] * n[2] + 1024};
           }}};
}

std::vector<HugeCase> huge_cases(Random& random) { return {{make(random, {}, 1, 3001, 70, 1), {0, 0}}}; }

Outline sample(const Sizes& s) { return {{}, {{s.n, s.a, 4}, {s.n, s.b, 7}}}; }

const bool kAdded = add_suite({.op = "points_in_boxes",
                               .sample = sample,
                               .reference = reference::points_in_boxes,
                               .groups = {{"sizes", sizes}, {"extremes", extremes}, {"faces", faces}},
                               .workspace_sweeps = workspace_sweeps,
                               .huge_cases = huge_cases});

}  // namespace
}  // namespace perceptops::test
