#include "support/suite.h"

namespace perceptops::test {
namespace reference {

std::vector<Expected> concat(const Attributes& attributes, const std::vector<Array>& in) {
  const auto row_of = [](const Array& input) {
    return element_count(Shape(input.shape.begin() + 1, input.shape.end()));
  };
  Index total = 0;
  for (const Array& input : in) total += row_of(input);
  Shape shape{in[0].shape[0], 1, 1, 1};
  shape[static_cast<int>(integer(attributes, "axis"))] = total;
  Array output(in[0].dtype, shape);
  Index next = 0;
  for (Index sample = 0; sample < shape[0]; ++sample) {
    const Index source = number(attributes, "ignore_batch") != 0 ? 0 : sample;
    for (const Array& input : in) {
      for (Index i = 0, row = row_of(input); i < row; ++i)
        output.set_bits(next++, input.bits(source * row + i));
    }
  }
  return {Expected(output)};
}

}  // namespace reference

namespace {

Case make(Random& random, DType dtype, int batch, const std::vector<int>& rows, bool ignore_batch = false) {
  Case made{text(rows.size(), " inputs"),
            {{"axis", one(random.integer(1, 3))}, {"ignore_batch", one(ignore_batch)}}};
  for (const int row : rows) {
    Shape shape{batch};
    if (row % 3 == 0) shape.push_back(3);
    if (row != 1) shape.push_back(row % 3 == 0 ? row / 3 : row);
    made.inputs.push_back(random.any_bits(dtype, shape));
  }
  return made;
}

std::vector<int> random_rows(Random& random, int count, int longest) {
  std::vector<int> rows(count);
  for (int& row : rows) row = random.size(longest) - 1;
  return rows;
}

DType any_type(Random& random) { return random.pick(type_combinations("flatten_concat")).front(); }

Cases sizes(Random& random) {
  Cases cases{make(random, kF32, 0, {4, 5}), make(random, kF16, 3, {0, 0}), make(random, kI32, 1, {1})};
  for (const std::vector<DType>& types : type_combinations("flatten_concat")) {
    cases.push_back(make(random, types[0], 3, {64, 4096, 8}));
    cases.push_back(make(random, types[0], 9, {1, 0, 1031, 2, 5003, 7, 0}));
    cases.push_back(make(random, types[0], 4, {33, 2048}, true));
  }
  for (const int count : {31, 64, 65, 129, 300}) {
    cases.push_back(make(random, any_type(random), 2, random_rows(random, count, 70), count == 129));
  }
  return cases;
}

Cases heavy_sizes(Random& random) {
  return {make(random, kF32, 4, {484120, 196014, 48600, 12150, 2916, 324}),
          make(random, kF16, 3, {1, 1000003, 5, 300001}), make(random, kBf16, 70001, {3, 8, 1}),
          make(random, kI32, 66000, {2, 5}, true), make(random, kF16, 33, random_rows(random, 300, 2000))};
}

Cases heavy_random(Random& random) {
  Cases cases;
  for (int i = 0; i < 50; ++i) {
    const int count = random.size(40);
    const int batch = random.size(100);
    cases.push_back(make(random, any_type(random), batch, random_rows(random, count, 400000 / count / batch),
                         random.chance(0.2)));
  }
  return cases;
}

std::vector<WorkspaceSweep> workspace_sweeps() {
  return {{{8, 1000, 6}, {1000, 1 << 20, 300}, [](const std::vector<int>& n, DType dtype) {
             return Sketch{{}, std::vector<Input>(n[2], {nullptr, dtype, {n[0], n[1]}}), 0};
           }}};
}

std::vector<HugeCase> huge_cases(Random& random) {
  return {{make(random, kF16, 3, {100003, 7}), {0, 0}}, {make(random, kF16, 1, {100003}), {1}}};
}

Outline sample(const Sizes& s) { return {{}, {{s.n, s.a}, {s.n, s.b, s.c}}}; }

const bool kAdded =
    add_suite({.op = "flatten_concat",
               .sample = sample,
               .reference = reference::concat,
               .groups = {{"sizes", sizes}, {"heavy_sizes", heavy_sizes}, {"heavy_random", heavy_random}},
               .workspace_sweeps = workspace_sweeps,
               .huge_cases = huge_cases});

}  // namespace
}  // namespace perceptops::test
