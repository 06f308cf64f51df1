#include <algorithm>
#include <cmath>
#include <utility>

#include "support/suite.h"

namespace perceptops::test {
namespace reference {

std::vector<Expected> topk(const Attributes& attributes, const std::vector<Array>& in) {
  const Array& x = in[0];
  const Index k = integer(attributes, "k");
  const int axis = static_cast<int>(integer(attributes, "axis") + x.shape.rank()) % x.shape.rank();
  const double sign = number(attributes, "largest") != 0 ? -1 : 1;
  const Index length = x.shape[axis];
  const Index inner = element_count(Shape(x.shape.begin() + axis + 1, x.shape.end()));
  Shape shape = x.shape;
  shape[axis] = k;
  Array values(x.dtype, shape);
  Array indices(DType::kInt32, shape);
  std::vector<std::pair<double, Index>> order(length);
  for (Index row = 0, rows = x.size() / length; row < rows; ++row) {
    const Index source = row / inner * length * inner + row % inner;
    const Index target = row / inner * k * inner + row % inner;
    for (Index i = 0; i < length; ++i) {
      const double value = x[source + i * inner];
      order[i] = {sign * (std::isnan(value) ? kInf : std::min(value, 1e300)), i};
    }
    std::nth_element(order.begin(), order.begin() + k - 1, order.end());
    std::sort(order.begin(), order.begin() + k);
    for (Index i = 0; i < k; ++i) {
      values.set_bits(target + i * inner, x.bits(source + order[i].second * inner));
      indices.set(target + i * inner, static_cast<double>(order[i].second));
    }
  }
  return {Expected(values), Expected(indices)};
}

}  // namespace reference

namespace {

const std::vector<DType> kTypes{kF32, kF16, kBf16, kI32};

/// Gives the element at `position` of a row, between -1 and 1 unless it is special.
struct Pattern {
  std::string_view name;
  double (*value)(Random&, double position, double length);
};

const std::vector<Pattern> kPatterns{
    {"uniform", [](Random& r, double, double) { return r.real(-1, 1); }},
    {"all equal", [](Random&, double, double) { return 0.25; }},
    {"ascending", [](Random&, double i, double n) { return 2 * i / n - 1; }},
    {"descending", [](Random&, double i, double n) { return 1 - 2 * i / n; }},
    {"three values", [](Random& r, double, double) { return r.integer(-1, 1) * 0.5; }},
    {"one radix bucket", [](Random& r, double, double) { return 0.5 + r.real() * 0x1p-12; }},
    {"crowded near 1", [](Random& r, double, double) { return 1 - std::exp(r.real(-20, 0)); }},
    {"mostly zeros",
     [](Random& r, double, double) { return r.chance(0.001) ? r.real(-1, 1) : r.pick({0.0, -0.0}); }},
    {"extremes at multiples of 64",
     [](Random& r, double i, double) {
       return r.real(-1, 1) * (static_cast<Index>(i) % 64 == 0 ? 1 : 0.001);
     }},
    {"extremes at odd places",
     [](Random& r, double i, double) {
       return r.real(-1, 1) * (static_cast<Index>(i) % 8 == 5 ? 1 : 0.001);
     }},
    {"extremes at the start",
     [](Random& r, double i, double n) { return r.real(-1, 1) * (i < n / 50 ? 1 : 0.001); }},
    {"extremes at the end",
     [](Random& r, double i, double n) { return r.real(-1, 1) * (n - i < n / 50 ? 1 : 0.001); }},
    {"smooth", [](Random&, double i, double) { return std::sin(i / 97) * std::cos(i / 1013); }},
    {"quantised", [](Random& r, double, double) { return std::round(12 * (r.real() - r.real())) / 12; }},
    {"masked", [](Random& r, double i, double n) { return i <= n / 200 ? r.real(-1, 1) : -kInf; }},
    {"some junk", [](Random& r, double, double) { return r.chance(0.02) ? r.junk_float() : r.real(-1, 1); }},
    {"only junk", [](Random& r, double, double) { return r.junk_float(); }},
    {"NaN", [](Random& r, double, double) { return r.pick({kNan, -kNan}); }},
    {"minus infinity", [](Random&, double, double) { return -kInf; }},
    {"any bits", nullptr}};

double as_int32(double value) {
  return std::isnan(value) ? kHighestInt : std::clamp(value * 0x1p31, kLowestInt, kHighestInt);
}

Case make(Random& random, DType dtype, const Shape& shape, int k, const Pattern& pattern, int axis = -1) {
  const int position = (axis + shape.rank()) % shape.rank();
  const Index length = shape[position];
  const Index inner = element_count(Shape(shape.begin() + position + 1, shape.end()));
  const auto element = [&](Index i) {
    const Index place = i / inner % length;
    const double value = pattern.value(random, static_cast<double>(place), static_cast<double>(length));
    return dtype == kI32 ? as_int32(value) : value;
  };
  const Array x = pattern.value != nullptr ? Array(dtype, shape, element) : random.any_bits(dtype, shape);
  return {
      text(pattern.name), {{"k", one(k)}, {"axis", one(axis)}, {"largest", one(random.chance(0.6))}}, {x}};
}

struct Size {
  int rows, length, k;
};

/// Each size on uniform values and on `others` patterns more.
Cases of_sizes(Random& random, const std::vector<Size>& sizes, int others) {
  Cases cases;
  for (const auto [rows, length, k] : sizes) {
    cases.push_back(make(random, random.pick(kTypes), {rows, length}, k, kPatterns[0]));
    for (int i = 0; i < others; ++i) {
      cases.push_back(make(random, random.pick(kTypes), {rows, length}, k, random.pick(kPatterns)));
    }
  }
  return cases;
}

/// Each pattern at each size.
Cases of_patterns(Random& random, const std::vector<Size>& sizes) {
  Cases cases;
  for (std::size_t p = 0; p < kPatterns.size(); ++p) {
    for (std::size_t s = 0; s < sizes.size(); ++s) {
      const auto [rows, length, k] = sizes[s];
      cases.push_back(make(random, kTypes[(p + s) % kTypes.size()], {rows, length}, k, kPatterns[p]));
    }
  }
  return cases;
}

Cases of_axes(Random& random, const std::vector<std::pair<Shape, int>>& layouts) {
  Cases cases;
  for (const auto& [shape, axis] : layouts) {
    const auto length = static_cast<int>(shape[(axis + shape.rank()) % shape.rank()]);
    cases.push_back(
        make(random, random.pick(kTypes), shape, random.size(std::min(length, 16)), kPatterns[0], axis));
    cases.push_back(
        make(random, random.pick(kTypes), shape, random.integer(1, length), random.pick(kPatterns), axis));
  }
  return cases;
}

Cases at_random(Random& random, int count, int elements) {
  Cases cases;
  for (int i = 0; i < count; ++i) {
    const int length = random.size(elements);
    const int outer = random.size(elements / length);
    const int inner = random.chance(0.3) ? random.size(elements / length / outer) : 1;
    cases.push_back(make(random, random.pick(kTypes), {outer, length, inner}, random.size(length),
                         random.pick(kPatterns), 1));
  }
  return cases;
}

Cases sizes(Random& random) {
  return of_sizes(random, {{0, 5, 2},       {1, 1, 1},       {70, 1, 1},    {67, 2, 2},      {33, 7, 3},
                           {40, 8, 2},      {9, 31, 31},     {9, 32, 5},    {9, 33, 33},     {17, 64, 8},
                           {5, 127, 1},     {9, 128, 128},   {5, 129, 32},  {19, 256, 8},    {3, 257, 33},
                           {3, 512, 64},    {3, 1000, 1000}, {5, 1024, 1},  {2, 1025, 65},   {2, 2049, 300},
                           {2, 4096, 256},  {1, 5001, 2049}, {2, 8193, 50}, {1, 9000, 8200}, {1, 33001, 1},
                           {2, 40000, 100}, {3, 1000, 16},   {2, 4099, 7},  {1, 70001, 1025}},
                  0);
}

/// Rows that start anywhere in a vector, on both sides of the length at which chunks begin to be ranked.
Cases ragged_rows(Random& random) {
  std::vector<Size> sizes;
  for (const int k : {1, 4, 5, 16}) {
    for (const int more : {-1, 1, 7, 15}) sizes.push_back({9, 8 * k + more, k});
  }
  return of_sizes(random, sizes, 1);
}

Cases axes(Random& random) {
  return of_axes(random, {{{37}, 0},
                          {{50, 3}, 0},
                          {{2, 80, 64}, 1},
                          {{3, 19, 33}, -2},
                          {{2, 1500, 5}, 1},
                          {{2, 1, 3, 9, 1, 2, 1, 2}, 3},
                          {{4, 6, 0}, 1}});
}

Cases heavy_axes(Random& random) {
  return of_axes(
      random,
      {{{4, 256, 1024}, 1}, {{2, 80, 4099}, 1}, {{70001, 7}, 0}, {{2, 9000, 40}, 1}, {{3, 300000}, 0}});
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  const auto sketch = [](const std::vector<int>& n, DType dtype) {
    const int k = std::min(n[3], n[1]);
    const Input x{nullptr, dtype, {n[0], n[1], n[2]}};
    const double outputs = 1.0 * n[0] * k * n[2] * static_cast<double>(size_of(dtype) + 4);
    return Sketch{{{"k", one(k)}, {"axis", one(1)}}, {x}, bytes_of(x) + 4 * outputs + kMegabyte};
  };
  return {{{8, 100000, 1, 300}, {20000, 1 << 24, 1, 1 << 20}, sketch},
          {{8, 256, 4096, 16}, {256, 1 << 17, 1 << 14, 1 << 16}, sketch}};
}

std::vector<HugeCase> huge_cases(Random& random) {
  return {{make(random, kF16, {3, 250}, 8, kPatterns[0]), {0}},
          {make(random, kBf16, {3, 300007}, 300, kPatterns[0]), {0}},
          {make(random, kF16, {3, 61, 1001}, 61, kPatterns[0], 1), {0}},
          {make(random, kF16, {61, 1001}, 1, kPatterns[0], 0), {0}},  // the first copy wins each tie
          {make(random, kF16, {1001}, 1, kPatterns[0]), {0}}};
}

Outline sample(const Sizes& s) { return {{{"k", {2}}}, {{s.n, s.a, s.b}}}; }

const bool kAdded = add_suite(
    {.op = "topk",
     .sample = sample,
     .reference = reference::topk,
     .groups =
         {{"sizes", sizes},
          {"patterns", [](Random& r) { return of_patterns(r, {{5, 200, 9}, {3, 301, 3}, {1, 12296, 100}}); }},
          {"ragged_rows", ragged_rows},
          {"axes", axes},
          {"heavy_patterns_short",
           [](Random& r) {
             return of_patterns(r, {{300, 24, 4}, {70, 256, 8}, {9, 1000, 40}, {5, 4099, 1000}});
           }},
          {"heavy_patterns_medium",
           [](Random& r) {
             return of_patterns(
                 r, {{3, 30001, 300}, {3, 9000, 1024}, {2, 65536, 2048}, {1, 131072, 50}, {1, 70001, 9000}});
           }},
          {"heavy_patterns_long",
           [](Random& r) { return of_patterns(r, {{1, 600011, 1000}, {1, 1 << 19, 20}}); }},
          {"heavy_long_rows",
           [](Random& r) {
             return of_sizes(r, {{1, 4000037, 100}, {2, 1 << 20, 1}, {1, 2500000, 4097}, {20, 100000, 64}},
                             1);
           }},
          {"heavy_large_k",
           [](Random& r) {
             return of_sizes(r,
                             {{3, 2048, 2048},
                              {140, 4100, 2049},
                              {2, 8192, 8192},
                              {3, 20011, 8193},
                              {2, 50001, 50001},
                              {1, 300000, 65537},
                              {1, 270001, 270001}},
                             2);
           }},
          {"heavy_many_rows",
           [](Random& r) {
             return of_sizes(r,
                             {{70001, 3, 2},
                              {66000, 16, 4},
                              {4099, 128, 8},
                              {3000, 256, 8},
                              {4500, 1001, 5},
                              {20000, 91, 1},
                              {1100, 601, 70},
                              {300, 9001, 128},
                              {1100, 2500, 13},
                              {280, 8200, 600},
                              {50, 33000, 500}},
                             1);
           }},
          {"heavy_axes", heavy_axes},
          {"heavy_random", [](Random& r) { return at_random(r, 150, 200000); }}},
     .workspace_sweeps = workspace_sweeps,
     .huge_cases = huge_cases});

}  // namespace
}  // namespace perceptops::test
