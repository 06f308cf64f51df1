#include <gtest/gtest.h>

#include <algorithm>

#include "conformance/checks.h"

namespace perceptops::test {
namespace {

/// Every small size, then steps of a tenth and the neighbours of each power of two.
std::vector<int> ladder(int largest) {
  std::vector<int> sizes{largest};
  for (int size = 1; size < largest; size += std::max(size / 10, 1)) sizes.push_back(size);
  for (int power = 2; power < largest; power *= 2) sizes.insert(sizes.end(), {power - 1, power, power + 1});
  std::ranges::sort(sizes);
  return sizes;
}

void climb(const Operator& op, Device device, const WorkspaceSweep& sweep, std::vector<int> sizes,
           std::size_t growing, DType dtype) {
  WorkspaceSizes previous;
  int previous_size = 0;
  for (const int size : ladder(sweep.largest[growing])) {
    sizes[growing] = size;
    const Sketch sketch = sweep.sketch(sizes, dtype);
    const WorkspaceSizes bytes = op.bind(sketch.attributes)->plan(sketch.inputs, device).workspace;
    const auto where = [&] {
      return text("sizes ", list_text(sizes), ", input ", name_of(sketch.inputs[0].dtype),
                  list_text(sketch.inputs[0].shape));
    };
    ASSERT_TRUE(bytes.minimum >= previous.minimum && bytes.preferred >= previous.preferred)
        << "it shrank as size " << growing << " grew from " << previous_size << ": " << where();
    ASSERT_LE(static_cast<double>(bytes.preferred), sketch.workspace_bound) << where();
    previous = bytes;
    previous_size = size;
  }
}

}  // namespace

void check_workspace_sizes(const Suite& suite, Device device) {
  constexpr int kRounds = 8;
  Random random(1);
  for (const WorkspaceSweep& sweep : suite.workspace_sweeps()) {
    std::vector<int> sizes = sweep.typical;
    for (int round = 0; round < kRounds && !testing::Test::HasFailure(); ++round) {
      for (std::size_t growing = 0; growing < sizes.size(); ++growing) {
        climb(find_operator(suite.op), device, sweep, sizes, growing, round % 2 == 0 ? kF32 : kF16);
      }
      for (std::size_t i = 0; round > 0 && i < sizes.size(); ++i) sizes[i] = random.size(sweep.largest[i]);
    }
  }
}

}  // namespace perceptops::test
