#include <gtest/gtest.h>

#include <deque>

#include "core/refusal.h"
#include "support/sample_call.h"

namespace perceptops::test {
namespace {

/// Its symbols secretly stand for numbers, so that a rule's answer on symbols can be checked.
class HiddenNumbers final : public DimAlgebra {
 public:
  Dim hide(Index number) { return Dim::symbolic(&numbers_.emplace_back(number), this); }

  static Index reveal(const Dim& dim) {
    if (dim.known()) return dim.number();
    return dim.symbol() != nullptr ? *static_cast<const Index*>(dim.symbol()) : -1;
  }

  Dim add(const Dim& a, const Dim& b) override { return hide(reveal(a) + reveal(b)); }
  Dim multiply(const Dim& a, const Dim& b) override { return hide(reveal(a) * reveal(b)); }

 private:
  std::deque<Index> numbers_;
};

using Shapes = std::vector<std::optional<SymbolicShape>>;

/// Hides every extent, or every other one.
Shapes hidden(const std::vector<Input>& inputs, HiddenNumbers& algebra, int stride) {
  Shapes shapes;
  int position = 0;
  for (const Input& input : inputs) {
    SymbolicShape& shape = shapes.emplace_back().emplace();
    for (const Index extent : input.shape)
      shape.push_back(position++ % stride == 0 ? algebra.hide(extent) : extent);
  }
  return shapes;
}

TEST(shape_rules, give_the_same_answer_on_symbols_as_on_numbers) {
  for (const ResolvedNode& type : all_nodes()) {
    const SampleCall call = sample_call(type, [next = Index{3}]() mutable { return next++; });
    const BoundNode bound(type, call.attributes);
    const std::vector<Output> expected = bound.describe_outputs(call.inputs);
    for (const int stride : {1, 2}) {
      HiddenNumbers algebra;
      const std::vector<SymbolicShape> shapes = bound.output_shapes(hidden(call.inputs, algebra, stride));
      ASSERT_EQ(shapes.size(), expected.size());
      for (std::size_t i = 0; i < shapes.size(); ++i) {
        Shape revealed;
        for (const Dim& dim : shapes[i]) revealed.push_back(HiddenNumbers::reveal(dim));
        EXPECT_EQ(list_text(revealed), list_text(expected[i].shape)) << type.node->name;
      }
    }
  }
}

TEST(shape_rules, keep_and_check_what_is_known) {
  const Dim unknown = Dim::unknown();
  const auto nms = find_operator("nms").bind({});
  const SymbolicShape scores{unknown, unknown, 80};
  EXPECT_EQ(list_text(nms->output_shapes(Shapes{SymbolicShape{unknown, unknown, 4}, scores})[1]),
            "[?,100,4]");
  EXPECT_EQ(
      refusal([&] { static_cast<void>(nms->output_shapes(Shapes{SymbolicShape{unknown, 9, 5}, scores})); }),
      "nms: boxes: expected shape [B,A,4] = [?,?,4], got [?,9,5]");
  const auto concat = find_operator("flatten_concat").bind({});
  EXPECT_EQ(list_text(concat->output_shapes(Shapes{SymbolicShape{unknown, 2, 3}, SymbolicShape{5, 4}})[0]),
            "[?,10,1,1]");
  EXPECT_EQ(list_text(concat->output_shapes(Shapes{SymbolicShape{5, unknown, 3}})[0]), "[5,?,1,1]");
}

TEST(shape_rules, arithmetic_saturates) {
  const Dim large = Index{1} << 62;
  EXPECT_EQ((large * 4).number(), INT64_MAX);
  EXPECT_EQ((large + large).number(), INT64_MAX);
}

}  // namespace
}  // namespace perceptops::test
