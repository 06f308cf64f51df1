#include "reference/letterbox.h"
#include "support/suite.h"

namespace perceptops::test {
namespace {

enum class Layout : std::uint8_t { kDense, kPitched, kPlanar, kOfFour, kTransposed };

struct Sides {
  int height, width;
};

Shape strides_for(Layout layout, Index h, Index w, Index c) {
  if (layout == Layout::kPitched) return {w * c + 13, c, 1};
  if (layout == Layout::kPlanar) return {w, 1, h * w};
  if (layout == Layout::kOfFour) return {w * 4, 4, 1};
  if (layout == Layout::kTransposed) return {c, h * c, 1};
  return {};
}

/// What is not given is random.
Case make(Random& random, const std::vector<Sides>& pictures, Sides size, const Attributes& given,
          int channels = 0) {
  if (channels == 0) channels = random.integer(1, 4);
  const auto numbers = [&](double low, double high) {
    AttributeValue all(random.pick({1, channels}));
    for (double& number : all) number = static_cast<float>(random.real(low, high));
    return all;
  };
  Case made{"",
            with({{"size", {1.0 * size.height, 1.0 * size.width}},
                  {"fit", one(random.integer(0, 2))},
                  {"fill", one(random.integer(0, 255))},
                  {"swap_channels", one(random.integer(0, 1))},
                  {"mean", numbers(-10, 130)},
                  {"std", numbers(0.5, 255)},
                  {"dtype", one(random.integer(0, 3))}},
                 given),
            {Array()}};
  made.strides.emplace_back();
  for (const auto [height, width] : pictures) {
    made.inputs.push_back(random.any_bits(kU8, {height, width, channels}));
    const auto layout = static_cast<Layout>(random.chance(0.5) ? 0 : random.integer(1, 4));
    made.strides.push_back(strides_for(layout, height, width, channels));
  }
  return made;
}

Case with_batch(Random& random, Case made, int count, Sides sides) {
  made.inputs.push_back(random.any_bits(kU8, {count, sides.height, sides.width, 3}));
  return made;
}

AttributeValue random_windows(Random& random, int count, Sides size) {
  AttributeValue numbers;
  for (int i = 0; i < count; ++i) {
    const double width = random.integer(1, size.width);
    const double height = random.integer(1, size.height);
    const double left = random.integer(0, size.width - static_cast<int>(width));
    const double top = random.integer(0, size.height - static_cast<int>(height));
    numbers.insert(numbers.end(), {left, top, width, height});
  }
  return numbers;
}

/// The cases that `add` makes for each way to resample.
Cases for_each_way(const std::function<void(Cases&, const Attributes&)>& add) {
  Cases cases;
  for (const double resample : {0, 1, 2}) add(cases, {{"resample", one(resample)}});
  return cases;
}

Cases sizes(Random& random) {
  return for_each_way([&](Cases& cases, const Attributes& way) {
    for (int channels = 1; channels <= 4; ++channels) {
      // Kept, halved, a third, enlarged, one pixel wide or high, and each order of Pillow's passes.
      const std::vector<Sides> pictures{{34, 38}, {230, 2}, {68, 76}, {102, 114}, {5, 7},    {1, 1},
                                        {97, 1},  {1, 90},  {68, 38}, {200, 50},  {90, 300}, {35, 37}};
      cases.push_back(make(random, pictures, {34, 38}, with(way, {{"fit", one(2)}}), channels));
      cases.push_back(make(random, pictures, {33, 131}, with(way, {{"fit", one(channels % 2)}}), channels));
    }
    cases.push_back(make(random, {{300, 7}, {9, 700}, {150, 400}}, {1, 1}, way));
    cases.push_back(make(random, {{400, 90}, {190, 500}}, {5, 9}, with(way, {{"fit", one(2)}})));
  });
}

Cases batches_and_windows(Random& random) {
  return for_each_way([&](Cases& cases, const Attributes& way) {
    constexpr Sides kSize{12, 17};
    const auto of = [&](int singles, int batch, const Attributes& more) {
      return with_batch(random, make(random, std::vector<Sides>(singles, {9, 20}), kSize, with(way, more), 3),
                        batch, {15, 11});
    };
    cases.push_back(of(0, 0, {}));
    cases.push_back(of(34, 3, {}));
    cases.push_back(of(2, 35, {{"window", random_windows(random, 1, kSize)}}));
    cases.push_back(of(1, 33, {{"window", random_windows(random, 34, kSize)}}));
    cases.push_back(of(2, 33, {}));
    cases.back().inputs[0] = Array::of(kI32, {35, 4}, random_windows(random, 35, kSize));
    cases.push_back(cases.back());
    for (Index i = 0; i < 28; ++i) cases.back().inputs[0].set(i * 5, random.junk_int());
    cases.back().cpu_refuses = true;
  });
}

Cases heavy_sizes(Random& random) {
  return for_each_way([&](Cases& cases, const Attributes& way) {
    cases.push_back(make(random, {{1080, 1920}, {1280, 720}, {1280, 1280}, {333, 500}}, {640, 640}, way, 3));
    cases.push_back(make(random, {{3, 70001}, {70001, 3}}, {40, 50}, way));
    cases.push_back(make(random, {{5, 9}}, {2, 65536}, way));
    cases.push_back(with_batch(random, make(random, {}, {2, 3}, way, 3), 66000, {3, 2}));
    for (int i = 0; i < 60; ++i) {
      cases.push_back(make(random,
                           {{random.size(400), random.size(400)}, {random.size(400), random.size(400)}},
                           {random.size(200), random.size(200)}, way));
    }
  });
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  return {{{8, 1080, 1920, 640, 640},
           {100, 20000, 20000, 4000, 4000},
           [](const std::vector<int>& n, DType /*dtype*/) {
             return Sketch{{{"size", {1.0 * n[3], 1.0 * n[4]}}, {"resample", one(1)}},
                           {{}, {nullptr, kU8, {n[0], n[1], n[2], 3}}},
                           n[0] * 32.0 * (n[1] + n[2] + n[3] + n[4]) + 1024};
           }}};
}

/// The node's operator has the pictures first.
Case of_one_tensor(Case made) {
  std::swap(made.inputs[0], made.inputs[1]);
  made.strides.clear();
  return made;
}

Cases node_cases(Random& random) {
  return for_each_way([&](Cases& cases, const Attributes& way) {
    cases.push_back(of_one_tensor(make(random, {{20, 31}}, {16, 16}, way)));
    cases.push_back(of_one_tensor(with_batch(random, make(random, {}, {9, 40}, way, 3), 2, {20, 31})));
    cases.back().inputs[1] = Array::of(kI32, {2, 4}, random_windows(random, 2, {9, 40}));
    cases.push_back(cases.back());
    cases.back().inputs[0] = Array(kF16, {2, 21, 33, 3}, [&](Index /*i*/) {
      return random.chance(0.05) ? random.junk_float() : random.real(-9, 270);
    });
  });
}

/// The pictures, and then the pixels, pass 2^31 elements.
std::vector<HugeCase> huge_cases(Random& random) {
  std::vector<HugeCase> cases;
  for (const double resample : {0, 1}) {
    for (const auto& [from, to] : {std::pair<Sides, Sides>{{301, 400}, {60, 70}}, {{60, 70}, {301, 400}}}) {
      Case unit = make(random, {}, to, {{"resample", one(resample)}, {"dtype", one(3)}}, 3);
      unit = of_one_tensor(with_batch(random, unit, 2, from));
      unit.inputs.pop_back();
      cases.push_back({unit, {0}});
    }
  }
  return cases;
}

Outline sample(const Sizes& s) { return {{{"size", {5, 6}}}, {{s.n, 4}, {s.n, s.a, s.b, 3}}}; }
Outline node_sample(const Sizes& s) {
  return {{{"size", {5, 6}}, {"window", {0, 1, 6, 3}}}, {{s.n, s.a, s.b, 3}, {s.n, 4}}};
}

const bool kAdded = add_suite(
    {.op = "letterbox",
     .sample = sample,
     .reference = reference::pictures::letterbox,
     .groups = {{"sizes", sizes}, {"batches_and_windows", batches_and_windows}, {"heavy_sizes", heavy_sizes}},
     .workspace_sweeps = workspace_sweeps});

const bool kAddedNode = add_suite({.op = "letterbox_of_one_tensor",
                                   .sample = node_sample,
                                   .reference =
                                       [](const Attributes& attributes, const std::vector<Array>& in) {
                                         return reference::pictures::letterbox(
                                             attributes, {in.size() > 1 ? in[1] : Array(), in[0]});
                                       },
                                   .groups = {{"sizes", node_cases}},
                                   .huge_cases = huge_cases});

}  // namespace
}  // namespace perceptops::test
