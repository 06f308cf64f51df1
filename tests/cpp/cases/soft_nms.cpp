#include <list>

#include "cases/nms_scene.h"

namespace perceptops::test {
namespace reference {
namespace {

template <class Real>
Real weight(const Attributes& attributes, const Array& boxes, Index taken, Index other) {
  const auto offset = static_cast<Real>(number(attributes, "offset"));
  const auto at = [&](Index box, int i) { return static_cast<Real>(boxes[4 * box + i]); };
  const auto area = [&](Index box) {
    return (at(box, 2) - at(box, 0) + offset) * (at(box, 3) - at(box, 1) + offset);
  };
  const auto shared = [&](int axis) {
    return std::min(at(taken, axis + 2), at(other, axis + 2)) - std::max(at(taken, axis), at(other, axis)) +
           offset;
  };
  Real iou = shared(0) * shared(1) / (area(taken) + area(other) - shared(0) * shared(1));
  if (!(shared(0) > 0 && shared(1) > 0 && iou > 0)) iou = 0;
  const Index method = integer(attributes, "method");
  if (method == 2) return static_cast<Real>(std::exp(-iou * iou / number(attributes, "sigma")));
  if (static_cast<float>(iou) < number(attributes, "iou_threshold")) return 1;
  return method == 1 ? 1 - iou : 0;
}

template <class Real>
std::vector<Expected> soft_nms_in(const Attributes& attributes, const std::vector<Array>& in) {
  const Index batch = in[1].shape[0];
  const Index size = in[1].shape[1];
  Array count(kI32, {batch, 1});
  Expected boxes(in[0].dtype, in[0].shape);
  Expected scores(in[1].dtype, in[1].shape);
  Array indices(kI32, in[1].shape);
  for (Index image = 0; image < batch; ++image) {
    std::list<std::pair<Real, Index>> left;
    for (Index i = image * size; i < (image + 1) * size; ++i)
      left.emplace_back(static_cast<Real>(in[1][i]), i);
    const auto is_dropped = [&](const auto& entry) {
      return !(entry.first >= number(attributes, "score_threshold"));
    };
    for (Index row = image * size; left.remove_if(is_dropped), !left.empty(); ++row) {
      const auto best = std::ranges::max_element(left, {}, &std::pair<Real, Index>::first);
      const auto [score, taken] = *best;
      left.erase(best);
      for (auto& [other_score, other] : left) other_score *= weight<Real>(attributes, in[0], taken, other);
      count.set(image, count[image] + 1);
      for (int i = 0; i < 4; ++i) boxes.set(4 * row + i, in[0][4 * taken + i]);
      scores.set(row, score, integer(attributes, "method") == 2 ? 1e-5 * std::abs(score) : 0);
      indices.set(row, static_cast<double>(taken - image * size));
    }
  }
  return {Expected(count), boxes, scores, Expected(Array(kI32, in[1].shape)), Expected(indices)};
}

std::vector<Expected> soft_nms(const Attributes& attributes, const std::vector<Array>& in) {
  const bool is_wide = in[0].dtype == kF64 || in[1].dtype == kF64;
  return is_wide ? soft_nms_in<double>(attributes, in) : soft_nms_in<float>(attributes, in);
}

}  // namespace
}  // namespace reference

namespace {

Case make(Random& random, Scene scene, int method) {
  scene.classes = 1;
  scene.types = random.pick(type_combinations("soft_nms"));
  Case made = make_case(random, scene);
  made.inputs.resize(2);
  made.inputs[1].shape = {scene.batch, scene.anchors};
  Array& boxes = made.inputs[0];
  for (Index i = 0; i < boxes.size() && boxes.dtype == kF64; ++i) boxes.set(i, boxes[i] + 5.4e9);
  made.attributes = {{"method", one(method)},
                     {"iou_threshold", one(random.pick({0.0, 0.3, 0.3, 0.6}))},
                     {"score_threshold", one(method == 2 ? 0.01 : random.pick({-kInf, 0.0, 0.001, 0.2}))},
                     {"offset", one(random.chance(0.3))}};
  return made;
}

Cases sizes(Random& random) {
  Cases cases;
  for (const int method : {0, 1, 2}) {
    for (const auto& [batch, boxes] : {std::pair{0, 4}, {2, 0}, {1, 1}, {3, 16}, {5, 33}, {2, 300}})
      cases.push_back(make(random, {.batch = batch, .anchors = boxes, .objects = 1 + boxes / 10}, method));
    cases.push_back(make(random, {.batch = 2, .anchors = 70, .objects = 5, .junk = 0.03}, method));
    cases.back().strides = {{300, 1, 70}, {1, 2}};
  }
  cases.push_back(make(random, {.anchors = 1100, .scores = Scores::kFewValues}, 1));
  return cases;
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  return {{{2, 1000}, {1000, 1 << 18}, [](const std::vector<int>& n, DType dtype) {
             return Sketch{{},
                           {{nullptr, dtype, {n[0], n[1], 4}}, {nullptr, dtype, {n[0], n[1]}}},
                           44.0 * n[0] * (n[1] + 16) + 1024};
           }}};
}

Outline sample(const Sizes& s) { return {{}, {{s.n, s.a, 4}, {s.n, s.a}}}; }

const bool kAdded = add_suite({.op = "soft_nms",
                               .sample = sample,
                               .reference = reference::soft_nms,
                               .groups = {{"sizes", sizes}},
                               .workspace_sweeps = workspace_sweeps,
                               .devices_agree_on_floats = true});

}  // namespace
}  // namespace perceptops::test
