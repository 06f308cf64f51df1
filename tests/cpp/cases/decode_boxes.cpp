#include <cmath>
#include <numbers>

#include "support/suite.h"

namespace perceptops::test {
namespace reference {
namespace {

constexpr double kRelativeSlack = 4 * kEpsilon;
constexpr double kUnderflow = 1e-37;

/// The first class with the largest logit; -1 if one is NaN.
Index best_class(const Array& logits, Index row, Index classes) {
  Index best = 0;
  for (Index label = 0; label < classes; ++label) {
    if (std::isnan(logits[row * classes + label])) return -1;
    if (logits[row * classes + label] > logits[row * classes + best]) best = label;
  }
  return best;
}

void write_yaw(const Attributes& attributes, double angle, bool flipped, Index target, Expected& boxes) {
  const double offset = number(attributes, "dir_offset");
  const double period = 2 * std::numbers::pi / number(attributes, "num_dir_bins");
  const double turns = (angle - offset) / period + number(attributes, "dir_limit_offset");
  const double slack = kRelativeSlack * (std::abs(angle) + std::abs(offset) + 2 * period + 2);
  boxes.set(target, angle - period * (std::floor(turns) - (flipped ? 1 : 0)), slack);
  if (std::abs(turns - std::rint(turns)) * period < slack) boxes.accept_anything(target);  // where it wraps
}

void write_box(const Attributes& attributes, const std::vector<Array>& in, Index row, Index target,
               Expected& boxes) {
  const AttributeValue& range = attributes.at("point_cloud_range");
  const AttributeValue& bottoms = attributes.at("anchor_bottom_height");
  const Index slots = 2 * std::ssize(bottoms);
  const double* anchor = &attributes.at("anchors")[row % slots * 4];
  const auto delta = [&](Index i) { return in[1][row * 7 + i]; };
  const std::array extent{in[0].shape[2], in[0].shape[1]};
  const std::array cell{row / slots % extent[0], row / slots / extent[0] % extent[1]};
  for (const int axis : {0, 1}) {
    const double fraction =
        static_cast<double>(cell[axis]) / static_cast<double>(std::max<Index>(extent[axis] - 1, 1));
    const double shift = delta(axis) * std::hypot(anchor[0], anchor[1]);
    boxes.set(target + axis, std::lerp(range[axis], range[axis + 3], fraction) + shift,
              kRelativeSlack * (std::abs(range[axis]) + std::abs(range[axis + 3]) + std::abs(shift)));
  }
  const double bottom = bottoms[row % slots / 2];
  const double lift = anchor[2] * (0.5 + delta(2));
  boxes.set(target + 2, bottom + lift, kRelativeSlack * (std::abs(bottom) + std::abs(lift)));
  for (int i = 0; i < 3; ++i) {
    const double size = anchor[i] * std::exp(delta(3 + i));
    boxes.set(target + 3 + i, size, kRelativeSlack * size + kUnderflow);
  }
  write_yaw(attributes, delta(6) + anchor[3], in[2][row * 2] <= in[2][row * 2 + 1], target + 6, boxes);
}

}  // namespace

std::vector<Expected> decode_boxes(const Attributes& attributes, const std::vector<Array>& in) {
  const Array& logits = in[0];
  const Index batch = logits.shape[0];
  const Index classes = std::ssize(attributes.at("anchor_bottom_height"));
  const Index rows = logits.shape[1] * logits.shape[2] * 2 * classes;
  const double threshold = number(attributes, "score_threshold");
  Expected boxes(DType::kFloat32, {batch, rows, 9});
  Array count(DType::kInt32, {batch});
  for (Index sample = 0; sample < batch; ++sample) {
    Index found = 0;
    for (Index row = sample * rows; row < (sample + 1) * rows; ++row) {
      const Index label = best_class(logits, row, classes);
      if (label < 0) continue;
      const auto score = static_cast<float>(1 / (1 + std::exp(-logits[row * classes + label])));
      if (score < threshold) continue;
      const Index target = (sample * rows + found++) * 9;
      write_box(attributes, in, row, target, boxes);
      boxes.set(target + 7, static_cast<double>(label));
      boxes.set(target + 8, score, kRelativeSlack * score + kUnderflow);
    }
    count.set(sample, static_cast<double>(found));
  }
  return {boxes, Expected(count)};
}

}  // namespace reference

namespace {

struct Head {
  int batch = 2;
  int height = 9;
  int width = 11;
  int classes = 3;
  double threshold = 0.5;
  double junk = 0;  ///< The share of values that are NaN, infinite or absurd.
};

Attributes anchors_for(int classes) {
  Random random(classes);
  AttributeValue anchors(static_cast<std::size_t>(classes) * 8);
  AttributeValue bottoms(classes);
  for (double& value : anchors) value = random.real(0.5, 4);
  for (double& value : bottoms) value = random.real(-2, 0);
  return {{"point_cloud_range", {0, -39.68, -3, 69.12, 39.68, 1}},
          {"anchors", anchors},
          {"anchor_bottom_height", bottoms}};
}

std::vector<Input> inputs_of(int batch, int height, int width, int classes) {
  std::vector<Input> inputs;
  for (const Index values : {classes, 7, 2})
    inputs.push_back({nullptr, kF32, {batch, height, width, values * 2 * classes}});
  return inputs;
}

/// Logits lie between -8 and 4. Coarse ones tie often.
Case make(Random& random, const Head& head) {
  const auto spoiled = [&](double value) { return random.chance(head.junk) ? random.junk_float() : value; };
  const auto coarse = [&](double value) { return random.chance(0.5) ? std::rint(value) : value; };
  const std::vector<Input> in = inputs_of(head.batch, head.height, head.width, head.classes);
  return {text("junk ", head.junk),
          with(anchors_for(head.classes), {{"score_threshold", one(head.threshold)},
                                           {"dir_offset", one(random.pick({0.78539, 0.0}))},
                                           {"dir_limit_offset", one(random.pick({0.0, 0.5}))},
                                           {"num_dir_bins", one(random.pick({2, 2, 1, 4}))}}),
          {Array(kF32, in[0].shape, [&](Index) { return spoiled(coarse(random.real(-8, 4))); }),
           Array(kF32, in[1].shape, [&](Index) { return spoiled(random.real(-3, 3)); }),
           Array(kF32, in[2].shape, [&](Index) { return spoiled(coarse(random.real(-1, 1))); })}};
}

Cases of_heads(Random& random, const std::vector<Head>& heads) {
  Cases cases;
  for (const Head& head : heads) cases.push_back(make(random, head));
  return cases;
}

Cases sizes(Random& random) {
  return of_heads(random, {{.batch = 0},
                           {.height = 0},
                           {1, 1, 1, 1, 0},
                           {3, 1, 17, 2},
                           {3, 16, 1, 4},
                           {1, 2, 3, 64, 0.982},
                           {2, 31, 37, 3, 0.98},
                           {1, 32, 32, 1, 0},
                           {.threshold = 1},
                           {.threshold = 2},
                           {.threshold = -1}});
}

/// The logits are the floats around the threshold's.
Cases at_threshold(Random& random) {
  Cases cases;
  for (const double threshold : {0.1, 0.3, 0.9}) {
    Array& logits = cases.emplace_back(make(random, {.classes = 1, .threshold = threshold})).inputs[0];
    for (Index i = 0; i < logits.size(); ++i) {
      logits.set(i, std::log(threshold / (1 - threshold)));
      logits.set_bits(i, logits.bits(i) + i % 17 - 8);
    }
  }
  return cases;
}

Cases junk(Random& random) {
  return of_heads(random,
                  {{.junk = 0.1}, {.threshold = 0, .junk = 0.5}, {.classes = 1, .threshold = 1, .junk = 1}});
}

Cases heavy_sizes(Random& random) {
  return of_heads(random, {{1, 248, 216, 3, 0.98},
                           {2, 100, 101, 3, 0},
                           {2, 100, 101, 2, 1},
                           {1, 400, 401, 1, 0.5},
                           {1, 40, 41, 10, 0.97},
                           {66000, 1, 1, 1}});
}

Cases heavy_random(Random& random) {
  std::vector<Head> heads(40);
  for (Head& head : heads) {
    head = {random.size(6),
            random.size(60),
            random.size(60),
            random.size(8),
            random.pick({0.0, 0.1, 0.5, 0.98, 1.0}),
            random.pick({0.0, 0.05})};
  }
  return of_heads(random, heads);
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  return {{{1, 248, 216, 3}, {100, 1000, 1000, 64}, [](const std::vector<int>& n, DType) {
             return Sketch{anchors_for(n[3]), inputs_of(n[0], n[1], n[2], n[3]), kInf};
           }}};
}

std::vector<HugeCase> huge_cases(Random& random) { return {{make(random, {3, 61, 67, 3}), {0, 0, 0}}}; }

Outline sample(const Sizes& s) {
  return {{{"point_cloud_range", {0, 0, 0, 8, 8, 8}},
           {"anchors", {4, 2, 1, 0, 4, 2, 1, 1.5}},
           {"anchor_bottom_height", {-1}}},
          {{s.n, s.a, s.b, 2}, {s.n, s.a, s.b, 14}, {s.n, s.a, s.b, 4}}};
}

const bool kAdded = add_suite({.op = "decode_boxes_3d",
                               .sample = sample,
                               .reference = reference::decode_boxes,
                               .groups = {{"sizes", sizes},
                                          {"at_threshold", at_threshold},
                                          {"junk", junk},
                                          {"heavy_sizes", heavy_sizes},
                                          {"heavy_random", heavy_random}},
                               .workspace_sweeps = workspace_sweeps,
                               .huge_cases = huge_cases});

}  // namespace
}  // namespace perceptops::test
