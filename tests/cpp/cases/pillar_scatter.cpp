#include "support/suite.h"

namespace perceptops::test {
namespace reference {
namespace {

/// `sample_of(row)` is -1 for a row that is not used.
std::vector<Expected> scatter_rows(const Attributes& attributes, const std::vector<Array>& in, Index batch,
                                   const std::function<Index(Index)>& sample_of) {
  const Array& features = in[0];
  const Index channels = features.shape[features.shape.rank() - 1];
  const auto height = static_cast<Index>(attributes.at("dense_shape")[0]);
  const auto width = static_cast<Index>(attributes.at("dense_shape")[1]);
  Array output(features.dtype, {batch, channels, height, width});
  for (Index row = 0, rows = in[1].size() / 4; row < rows; ++row) {
    const Index sample = sample_of(row);
    const auto y = static_cast<Index>(in[1][row * 4 + 2]);
    const auto x = static_cast<Index>(in[1][row * 4 + 3]);
    if (sample < 0 || sample >= batch || y < 0 || y >= height || x < 0 || x >= width) continue;
    for (Index c = 0; c < channels; ++c) {
      output.set_bits(((sample * channels + c) * height + y) * width + x, features.bits(row * channels + c));
    }
  }
  return {Expected(output)};
}

}  // namespace

std::vector<Expected> pillar_scatter(const Attributes& attributes, const std::vector<Array>& in) {
  const Index pillars = in[0].shape[1];
  return scatter_rows(attributes, in, in[0].shape[0], [&](Index row) {
    return row % pillars < static_cast<Index>(in[2][row / pillars]) ? row / pillars : -1;
  });
}

std::vector<Expected> unbatched_pillar_scatter(const Attributes& attributes, const std::vector<Array>& in) {
  return scatter_rows(attributes, in, 1,
                      [&](Index row) { return row < static_cast<Index>(in[2][0]) ? 0 : -1; });
}

std::vector<Expected> packed_pillar_scatter(const Attributes& attributes, const std::vector<Array>& in) {
  return scatter_rows(attributes, in, integer(attributes, "batch_size"),
                      [&](Index row) { return static_cast<Index>(in[1][row * 4]); });
}

}  // namespace reference

namespace {

/// The pillars fall on random cells, so there are many duplicates when they outnumber the cells.
struct Map {
  int batch = 2;
  int pillars = 100;
  int channels = 64;
  int height = 12;
  int width = 16;
  double junk = 0;             ///< The share of coordinates and counts that are out of range.
  DType dtype = DType::kNone;  ///< Random if none.
};

Case make(Random& random, const Map& map) {
  const auto coordinate = [&](Index i) {
    const double extent = i % 4 == 2 ? map.height : map.width;
    if (random.chance(map.junk)) return random.pick({extent, random.junk_int()});
    return i % 4 < 2 ? 0 : std::floor(random.real(0, extent));
  };
  const auto count = [&](Index sample) {
    if (sample == 0) return 1.0 * map.pillars;
    return random.chance(map.junk * 3) ? random.junk_int() : random.integer(0, map.pillars);
  };
  const DType dtype = map.dtype != DType::kNone ? map.dtype : random.pick({kF32, kF16, kBf16});
  return {text("junk ", map.junk),
          {{"dense_shape", {1.0 * map.height, 1.0 * map.width}}},
          {random.any_bits(dtype, {map.batch, map.pillars, map.channels}),
           Array(kI32, {map.batch, map.pillars, 4}, coordinate), Array(kI32, {map.batch}, count)}};
}

Cases of_maps(Random& random, const std::vector<Map>& maps) {
  Cases cases;
  for (const Map& map : maps) cases.push_back(make(random, map));
  return cases;
}

Cases sizes(Random& random) {
  std::vector<Map> maps{{.batch = 0},    {.pillars = 0},     {.channels = 0},
                        {1, 1, 1, 1, 1}, {2, 3000, 5, 1, 1}, {1, 50, 130, 9, 5}};
  for (const DType dtype : {kF32, kF16, kBf16}) {
    maps.push_back({.dtype = dtype});
    maps.push_back({3, 700, 7, 37, 61, 0, dtype});
    maps.push_back({12, 90, 8, 6, 10, 0.2, dtype});
  }
  return of_maps(random, maps);
}

Cases heavy_sizes(Random& random) {
  return of_maps(random, {{1, 12000, 16, 496, 432, 0, kF32},
                          {2, 20000, 64, 128, 120, 0.01, kF16},
                          {1, 9000, 40, 400, 400, 0, kF16},
                          {2, 100000, 3, 301, 203},
                          {1, 3000, 1, 1440, 1441},
                          {66000, 3, 2, 2, 3},
                          {1, 4, 70001, 2, 3}});
}

Cases heavy_random(Random& random) {
  std::vector<Map> maps(50);
  for (Map& map : maps) {
    map = {random.size(5),   random.size(3000), random.size(100),
           random.size(150), random.size(150),  random.pick({0.0, 0.1})};
  }
  return of_maps(random, maps);
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  return {
      {{1, 40000, 64, 496, 432}, {100, 200000, 256, 2000, 2000}, [](const std::vector<int>& n, DType dtype) {
         return Sketch{{{"dense_shape", {1.0 * n[3], 1.0 * n[4]}}},
                       {{nullptr, dtype, {n[0], n[1], n[2]}},
                        {nullptr, kI32, {n[0], n[1], 4}},
                        {nullptr, kI32, {n[0]}}},
                       kInf};
       }}};
}

/// The output, the features, and the output of one sample pass 2^31 elements.
std::vector<HugeCase> huge_cases(Random& random) {
  return {{make(random, {3, 1000, 64, 101, 104, 0, kF16}), {0, 0, 0}},
          {make(random, {3, 10001, 64, 11, 13, 0, kF16}), {0, 0, 0}},
          {make(random, {1, 1, 7, 301, 304, 0, kF16}), {2, kOnce, kOnce}}};
}

Outline sample(const Sizes& s) {
  return {{{"dense_shape", {3, 5}}}, {{s.n, s.a, s.b}, {s.n, s.a, 4}, {s.n}}};
}

Outline unbatched_sample(const Sizes& s) { return {{{"dense_shape", {3, 5}}}, {{s.a, s.b}, {s.a, 4}, {1}}}; }

Outline packed_sample(const Sizes& s) {
  return {{{"dense_shape", {3, 5}}, {"batch_size", {2}}}, {{s.a, s.b}, {s.a, 4}}};
}

const bool kAdded = add_suite(
    {.op = "pillar_scatter",
     .sample = sample,
     .reference = reference::pillar_scatter,
     .groups = {{"sizes_and_junk", sizes}, {"heavy_sizes", heavy_sizes}, {"heavy_random", heavy_random}},
     .workspace_sweeps = workspace_sweeps,
     .huge_cases = huge_cases});

/// Of one sample, without the batch axis.
Case unbatched(Case batched) {
  for (Array& rows : std::span(batched.inputs).first(2))
    rows.shape = {rows.shape[0] * rows.shape[1], rows.shape[2]};
  return batched;
}

Cases unbatched_sizes(Random& random) {
  Cases cases = of_maps(random, {{1, 0}, {1}, {1, 700, 7, 37, 61, 0.2}, {1, 300}});
  cases.back().inputs[2].set(0, 170);
  for (Case& each : cases) each = unbatched(each);
  return cases;
}

/// The samples come in any order.
Cases packed_sizes(Random& random) {
  Cases cases = sizes(random);
  cases.push_back(make(random, {3, 2000, 8, 100, 96, 0.05}));
  for (Case& each : cases) {
    const auto batch = static_cast<int>(each.inputs[0].shape[0]);
    each = unbatched(each);
    each.inputs.pop_back();
    each.attributes["batch_size"] = one(batch);
    for (Index row = 0; row < each.inputs[1].shape[0]; ++row) {
      each.inputs[1].set(row * 4, random.chance(0.05) ? random.junk_int() : random.integer(0, batch));
    }
  }
  cases.push_back(cases.back());
  cases.back().attributes["batch_size"] = one(0);
  return cases;
}

// They share the kernels above, whose workspace and huge cases stand for theirs.
const bool kAddedUnbatched = add_suite({.op = "unbatched_pillar_scatter",
                                        .sample = unbatched_sample,
                                        .reference = reference::unbatched_pillar_scatter,
                                        .groups = {{"sizes_and_junk", unbatched_sizes}}});
const bool kAddedPacked = add_suite({.op = "packed_pillar_scatter",
                                     .sample = packed_sample,
                                     .reference = reference::packed_pillar_scatter,
                                     .groups = {{"sizes_and_junk", packed_sizes}}});

}  // namespace
}  // namespace perceptops::test
