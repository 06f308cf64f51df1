#include <algorithm>
#include <array>
#include <cmath>

#include "reference/attention.h"
#include "support/suite.h"

// The cases of deformable attention. They serve its gradient too, and, rewritten, the fused operator.
namespace perceptops::test {
namespace {

enum class Spread : std::uint8_t { kAnywhere, kOnPixels, kOnePlace, kJunk };

struct Layout {
  int batch = 2;
  int queries = 7;
  int heads = 2;
  int channels = 32;
  int points = 4;
  std::vector<std::array<int, 2>> levels{{8, 5}, {3, 4}};
  Spread spread = Spread::kAnywhere;
  std::vector<DType> types{};  ///< Random if empty.
};

const std::vector<std::array<int, 2>> kPyramid{{40, 54}, {20, 27}, {10, 14}, {5, 7}};

double location(Random& random, Spread spread) {
  if (spread == Spread::kOnPixels) return random.integer(-2, 18) / 16.0;
  if (spread == Spread::kOnePlace) return 0.41;
  return spread == Spread::kJunk && random.chance(0.2) ? random.junk_float() : random.real(-0.2, 1.2);
}

Case make(Random& random, const Layout& layout) {
  const auto& [n, q, m, d, p, levels, spread, stated] = layout;
  const std::vector<DType> types =
      stated.empty() ? random.pick(type_combinations("deformable_attention")) : stated;
  std::vector<double> extents;
  std::vector<double> starts;
  int pixels = random.pick({0, 0, 3});  // some belong to no level
  for (const auto [height, width] : levels) {
    extents.insert(extents.end(), {1.0 * height, 1.0 * width});
    starts.push_back(pixels);
    pixels += height * width;
  }
  const Index l = std::ssize(levels);
  return {text("levels ", list_text(extents), ", locations of kind ", static_cast<int>(spread)),
          {{"merge_heads", one(random.chance(0.2))}},
          {Array(types[0], {n, pixels, m, d}, [&](Index) { return random.real(-1, 1); }),
           Array::of(types[1], {l, 2}, extents), Array::of(types[2], {l}, starts),
           Array(types[3], {n, q, m, l, p, 2}, [&](Index) { return location(random, layout.spread); }),
           Array(types[4], {n, q, m, l, p}, [&](Index) { return random.real(-0.2, 1); })}};
}

Cases of_layouts(Random& random, const std::vector<Layout>& layouts) {
  Cases cases;
  for (const Layout& layout : layouts) cases.push_back(make(random, layout));
  return cases;
}

/// Every assignment of the floats' types; the integers' take turns.
Cases types(Random& random) {
  Cases cases;
  for (std::vector<DType> each : type_combinations("deformable_attention")) {
    if (each[1] != kI32 || each[2] != kI32) continue;
    each[1] = cases.size() % 2 == 0 ? kI32 : kI64;
    each[2] = cases.size() % 3 == 0 ? kI32 : kI64;
    cases.push_back(make(random, {.types = each}));
  }
  return cases;
}

Cases sizes(Random& random) {
  std::vector<Layout> layouts{
      {.batch = 0},
      {.queries = 0},
      {.heads = 0},
      {.channels = 0},
      {.points = 0},
      {.levels = {}},
      {.levels = {{0, 4}, {3, 0}}},
      {.points = 1, .levels = {{1, 1}}},
      {.heads = 3, .points = 3, .levels = {{1, 9}, {0, 0}, {7, 1}}},
      {.queries = 3, .points = 25, .levels = {{4, 4}, {3, 3}, {2, 2}, {1, 2}}},
      {.queries = 3, .points = 1, .levels = std::vector<std::array<int, 2>>(37, {2, 3})},
      {.batch = 1,
       .queries = 67,
       .heads = 8,
       .levels = {{8, 8}, {4, 4}, {2, 2}, {1, 1}},
       .spread = Spread::kOnPixels},
      {.queries = 33, .spread = Spread::kOnePlace}};
  for (const int levels : {31, 32}) {
    layouts.push_back({.queries = 3,
                       .points = 1,
                       .levels = std::vector<std::array<int, 2>>(levels, {2, 1}),
                       .types = {kF16, kI32, kI32, kF16, kF16}});
  }
  for (const int channels : {1, 3, 4, 8, 16, 24, 33, 64, 128, 256})
    layouts.push_back({.queries = 5, .channels = channels});
  return of_layouts(random, layouts);
}

/// The second of two levels is given as height, width and start.
Case with_level(Random& random, DType dtype, const std::array<double, 3>& level, bool fits) {
  Case made = make(random, {.queries = 3, .types = {random.pick({kF32, kF16}), dtype, dtype, kF32, kF32}});
  made.inputs[1].set(2, level[0]);
  made.inputs[1].set(3, level[1]);
  made.inputs[2].set(1, level[2]);
  made.note = "the second level is " + list_text(level);
  made.cpu_refuses = !fits;
  return made;
}

Cases junk(Random& random) {
  Cases cases = of_layouts(random, {{.spread = Spread::kJunk, .types = {kF32, kI32, kI32, kF32, kF32}},
                                    {.spread = Spread::kJunk, .types = {kF16, kI64, kI64, kF16, kF16}},
                                    {.channels = 5, .spread = Spread::kJunk}});
  cases.push_back(with_level(random, kI32, {6, 7, 2}, true));  // it overlaps the first
  for (const auto& level : std::vector<std::array<double, 3>>{
           {4, 4, 40}, {-3, -4, 0}, {3, 4, -1}, {65536, 65536, 0}, {3, 4, kHighestInt}, {kLowestInt, 2, 0}}) {
    cases.push_back(with_level(random, kI32, level, false));
  }
  for (const auto& level :
       std::vector<std::array<double, 3>>{{0x1p32 + 3, 4, 0}, {3, 4, 0x1p32}, {0x1p62, 4, 0}}) {
    cases.push_back(with_level(random, kI64, level, false));
  }
  return cases;
}

/// They must reach only the results that sample them: not those of samples outside the map.
Cases infinite_values(Random& random) {
  Cases cases = of_layouts(
      random,
      {{.points = 2, .spread = Spread::kJunk}, {.channels = 3, .points = 2, .spread = Spread::kJunk}, {}});
  for (Case& each : cases) {
    Array& target = each.inputs[&each == &cases.back() ? 4 : 0];
    const Index first_pixel = target.shape[2] * target.shape[3];
    for (Index i = 0; i < target.size(); ++i) {
      if (i < first_pixel || random.chance(0.01)) target.set(i, random.pick({kNan, kInf}));
    }
  }
  return cases;
}

Cases heavy_models(Random& random) {
  return of_layouts(
      random,
      {{.batch = 1, .queries = 2875, .heads = 8, .levels = kPyramid, .types = {kF32, kI64, kI64, kF32, kF32}},
       {.batch = 1, .queries = 2878, .heads = 8, .levels = kPyramid, .types = {kF16, kI32, kI32, kF16, kF16}},
       {.queries = 300, .heads = 8, .levels = {{40, 40}, {20, 20}, {10, 10}}},
       {.queries = 1001, .heads = 4, .points = 8, .levels = kPyramid},
       {.batch = 1, .queries = 3001, .heads = 2, .channels = 16, .spread = Spread::kOnePlace},
       {.batch = 1, .queries = 9001, .heads = 1, .channels = 8, .spread = Spread::kOnePlace},
       {.batch = 1, .queries = 70001, .heads = 1, .channels = 8, .points = 1, .levels = {{300, 401}}},
       {.batch = 66000, .queries = 1, .heads = 1, .channels = 4, .points = 1, .levels = {{2, 2}}}});
}

Cases heavy_random(Random& random) {
  std::vector<Layout> layouts(80);
  for (Layout& layout : layouts) {
    layout.batch = random.size(3);
    layout.heads = random.size(12);
    layout.channels = random.chance(0.6) ? random.pick({8, 16, 32, 48, 64, 96, 128}) : random.size(256);
    layout.points = random.size(20);
    layout.levels.resize(random.size(5));
    for (auto& level : layout.levels) level = {random.size(20), random.size(20)};
    layout.queries = random.size(std::max(200000 / (layout.heads * layout.channels * layout.points), 1));
    layout.spread = random.pick({Spread::kAnywhere, Spread::kAnywhere, Spread::kOnPixels, Spread::kJunk});
  }
  return of_layouts(random, layouts);
}

Case for_gradient(Random& random, Case made, bool deterministic) {
  const Array& value = made.inputs[0];
  Array gradient(value.dtype, {value.shape[0], made.inputs[3].shape[1], value.shape[2], value.shape[3]},
                 [&](Index) { return random.real(-1, 1); });
  made.inputs.push_back(std::move(gradient));
  made.attributes.erase("merge_heads");
  made.attributes["deterministic"] = one(deterministic);
  made.first_output_varies = !deterministic;
  return made;
}

const std::vector<Group> kGroups{{"types", types},
                                 {"sizes", sizes},
                                 {"junk", junk},
                                 {"infinite_values", infinite_values},
                                 {"heavy_models", heavy_models},
                                 {"heavy_random", heavy_random}};

enum class Logits : std::uint8_t { kUsual, kWide, kAllLow, kMasked };

double logit(Random& random, Logits kind) {
  if (kind == Logits::kWide) return random.real(-120, 120);
  if (kind == Logits::kAllLow) return random.real(-303, -300);
  return kind == Logits::kMasked && random.chance(0.6) ? -kInf : random.real(-3, 3);
}

struct Fusion {
  bool boxes;
  bool one_reference;
  bool uneven;
  bool discrete;
  Logits logits;
  DType reference_type;
};

/// Offsets take the place of the locations, and keep their junk.
Case fused(Random& random, Case made, const Fusion& how) {
  const Array locations = made.inputs[3];
  const Shape& shape = locations.shape;
  const Index levels = shape[3];
  const Index samples = levels * shape[4];
  made.attributes["discrete"] = one(how.discrete);
  made.attributes["offset_scale"] = one(random.pick({0.5, 0.75}));
  if (how.uneven && levels > 0 && levels <= 16) {
    AttributeValue& points = made.attributes["points_per_level"] = AttributeValue(levels);
    for (Index i = 0; i < samples; ++i) ++points[random.bits() % levels];
  }
  made.note += text(", logits of kind ", static_cast<int>(how.logits));
  const DType logit_type = made.inputs[4].dtype;
  made.inputs.resize(3);
  made.inputs.emplace_back(how.reference_type,
                           Shape{shape[0], shape[1], how.one_reference ? 1 : levels, how.boxes ? 4 : 2},
                           [&](Index) { return random.real(0, 1); });
  made.inputs.emplace_back(locations.dtype, Shape{shape[0], shape[1], shape[2], samples, 2}, [&](Index i) {
    return std::abs(locations[i]) < 2 ? 6 * locations[i] - 3 : locations[i];
  });
  made.inputs.emplace_back(logit_type, Shape{shape[0], shape[1], shape[2], samples},
                           [&](Index) { return logit(random, how.logits); });
  return made;
}

Case fused(Random& random, const Case& plain) {
  return fused(
      random, plain,
      {random.chance(0.5), random.chance(0.5), random.chance(0.4), random.chance(0.2),
       random.pick({Logits::kUsual, Logits::kUsual, Logits::kWide, Logits::kAllLow, Logits::kMasked}),
       random.chance(0.7) ? kF32 : plain.inputs[0].dtype});
}

/// Every form of the references, for each type of value.
Cases fused_forms(Random& random) {
  Cases cases;
  for (const DType dtype : {kF32, kF16, kBf16}) {
    for (int form = 0; form < 16; ++form) {
      const auto has = [&](int bit) { return (form >> bit & 1) != 0; };
      const Case plain = make(random, {.batch = 1, .points = 5, .types = {dtype, kI32, kI64, dtype, dtype}});
      cases.push_back(fused(
          random, plain, {has(0), has(1), has(2), has(3), static_cast<Logits>(random.integer(0, 3)), kF32}));
    }
  }
  return cases;
}

std::vector<Group> fused_groups() {
  std::vector<Group> groups = kGroups;
  for (Group& group : groups) {
    group.cases = [plain = group](Random& random) {
      Cases cases = plain.cases(random);
      if (plain.name.starts_with("heavy")) cases.resize((cases.size() + 1) / 2);
      for (Case& each : cases) each = fused(random, each);
      return cases;
    };
  }
  groups.push_back({"forms", fused_forms});
  return groups;
}

/// Each case with and without the deterministic mode; the heavy ones take turns.
std::vector<Group> gradient_groups(std::vector<Group> groups) {
  for (Group& group : groups) {
    group.cases = [forward = group](Random& random) {
      Cases cases;
      for (const Case& each : forward.cases(random)) {
        cases.push_back(for_gradient(random, each, cases.size() % 2 == 1));
        if (!forward.name.starts_with("heavy")) cases.push_back(for_gradient(random, each, true));
      }
      return cases;
    };
  }
  return groups;
}

Sketch sketch(const std::vector<int>& n, DType dtype) {
  const Input value{nullptr, dtype, {n[0], n[1], n[2], n[3]}};
  return {{},
          {value,
           {nullptr, kI32, {n[5], 2}},
           {nullptr, kI32, {n[5]}},
           {nullptr, dtype, {n[0], n[4], n[2], n[5], n[6], 2}},
           {nullptr, dtype, {n[0], n[4], n[2], n[5], n[6]}}},
          bytes_of(value)};
}

template <bool kFused>
std::vector<WorkspaceSweep> workspace_sweeps() {
  return {{{2, 20000, 8, 32, 900, 4, 4},
           {64, 200000, 32, 256, 100000, 8, 32},
           [](const std::vector<int>& n, DType dtype) {
             Sketch made = sketch(n, dtype);
             if (!kFused) return made;
             made.inputs[3].shape = {n[0], n[4], n[5], 2};
             made.inputs[4].shape = {n[0], n[4], n[2], Index{n[5]} * n[6], 2};
             made.inputs.push_back({nullptr, dtype, {n[0], n[4], n[2], Index{n[5]} * n[6]}});
             return made;
           }}};
}

template <bool kFused>
std::vector<WorkspaceSweep> gradient_workspace_sweeps() {
  std::vector<WorkspaceSweep> sweeps;
  const WorkspaceSweep forward = workspace_sweeps<kFused>().front();
  for (const bool deterministic : {false, true}) {
    sweeps.emplace_back(forward).sketch = [=](const std::vector<int>& n, DType dtype) {
      Sketch made = forward.sketch(n, dtype);
      made.inputs.push_back({nullptr, dtype, {n[0], n[4], n[2], n[3]}});
      return Sketch{{{"deterministic", one(deterministic)}}, made.inputs, kInf};
    };
  }
  return sweeps;
}

/// The value, then the locations, pass 2^31 elements.
std::vector<HugeCase> huge_batches(Random& random) {
  const std::vector halves{kF16, kI32, kI32, kF16, kF16};
  const std::vector axes{0, kOnce, kOnce, 0, 0};
  return {{make(random, {.batch = 3, .heads = 8, .levels = kPyramid, .types = halves}), axes},
          {make(random,
                {.batch = 3, .queries = 501, .heads = 8, .channels = 8, .levels = kPyramid, .types = halves}),
           axes},
          {make(random, {.batch = 3, .queries = 1001, .channels = 8, .points = 8, .types = halves}), axes}};
}

/// Also within one sample: its output, and its value, with the levels at the far end.
std::vector<HugeCase> huge_cases(Random& random) {
  std::vector<HugeCase> cases = huge_batches(random);
  const Layout one_sample{
      .batch = 1, .queries = 101, .heads = 8, .points = 1, .types = {kF16, kI32, kI64, kF16, kF16}};
  cases.push_back({make(random, one_sample), {kOnce, kOnce, kOnce, 1, 1}});
  Layout wide = one_sample;
  wide.levels = kPyramid;
  cases.push_back({make(random, wide), {1, kOnce, kOnce, kOnce, kOnce}, [](Case& unit, Index copies) {
                     Array& starts = unit.inputs[2];
                     const auto skipped = static_cast<double>((copies - 1) * unit.inputs[0].shape[1]);
                     for (Index i = 0; i < starts.size(); ++i) starts.set(i, starts[i] + skipped);
                   }});
  return cases;
}

std::vector<HugeCase> fused_huge_batches(Random& random) {
  std::vector<HugeCase> cases = huge_batches(random);
  for (HugeCase& huge : cases) {
    huge.unit = fused(random, huge.unit);
    huge.axes.push_back(0);
  }
  return cases;
}

template <auto kForwardCases>
std::vector<HugeCase> gradient_huge_cases(Random& random) {
  std::vector<HugeCase> cases = kForwardCases(random);
  for (HugeCase& huge : cases) {
    huge.unit = for_gradient(random, huge.unit, &huge == &cases[1]);
    huge.axes.push_back(0);
  }
  return cases;
}

/// `d` counts the queries, `e` the levels and `f` the points.
Outline sample(const Sizes& s) {
  return {{},
          {{s.n, s.a, s.b, s.c}, {s.e, 2}, {s.e}, {s.n, s.d, s.b, s.e, s.f, 2}, {s.n, s.d, s.b, s.e, s.f}}};
}

Outline fused_sample(const Sizes& s) {
  return {{{"points_per_level", {2, 3}}},
          {{s.n, s.a, s.b, s.c}, {2, 2}, {2}, {s.n, s.d, 1, 4}, {s.n, s.d, s.b, 5, 2}, {s.n, s.d, s.b, 5}}};
}

template <auto kForwardSample>
Outline gradient_sample(const Sizes& s) {
  Outline outline = kForwardSample(s);
  outline.shapes.push_back({s.n, s.d, s.b, s.c});
  return outline;
}

const bool kAdded = add_suite({"deformable_attention", sample, reference::attention, kGroups,
                               workspace_sweeps<false>, huge_cases}) &&
                    add_suite({"deformable_attention_backward", gradient_sample<sample>,
                               reference::attention_backward, gradient_groups(kGroups),
                               gradient_workspace_sweeps<false>, gradient_huge_cases<huge_batches>}) &&
                    add_suite({"fused_deformable_attention", fused_sample, reference::fused_attention,
                               fused_groups(), workspace_sweeps<true>, fused_huge_batches}) &&
                    add_suite({"fused_deformable_attention_backward", gradient_sample<fused_sample>,
                               reference::fused_attention_backward, gradient_groups(fused_groups()),
                               gradient_workspace_sweeps<true>, gradient_huge_cases<fused_huge_batches>});

}  // namespace
}  // namespace perceptops::test
