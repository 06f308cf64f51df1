#include <gtest/gtest.h>

#include <deque>

#include "core/refusal.h"
#include "perceptops/perceptops.h"
#include "support/array.h"

namespace perceptops::test {
namespace {

/// Runs operators on the CPU, and keeps their outputs.
class Arena {
 public:
  template <class Op>
  std::vector<Output> run(const Op& op, Span<Input> inputs) {
    Bytes workspace(workspace_size(op, inputs, Device::kCpu));
    return run_allocating(op, inputs, [&](std::size_t bytes) { return memory_.emplace_back(bytes).data(); },
                          {.workspace = workspace.data(), .workspace_bytes = workspace.size()});
  }

 private:
  std::deque<Bytes> memory_;
};

template <class T>
std::vector<T> values_of(const Output& output) {
  const auto* first = static_cast<const T*>(output.data);
  return {first, first + element_count(output.shape)};
}

using Integers = std::vector<std::int32_t>;

constexpr std::array<float, 12> kPoints{1, 1, 1, 5, 1, 1, 9, 9, 9, 3, 1, 1};
constexpr VoxelizePacked kMeans{
    .point_cloud_range = {0, 0, 0, 8, 8, 8}, .voxel_size = {4, 4, 4}, .mean = true};

Input cloud() { return {kPoints.data(), kF32, {kPoints.size() / 3, 3}}; }

TEST(run_allocating, serves_an_operator_of_fixed_shapes) {
  Arena arena;
  const std::vector<Output> outputs = arena.run(TopK{.k = 2}, {{kPoints.data(), kF32, {6}}});
  EXPECT_EQ(values_of<std::int32_t>(outputs[1]), (Integers{3, 0}));
}

TEST(run_allocating, sizes_outputs_by_the_data) {
  EXPECT_EQ(describe_outputs(kMeans, {cloud()})[0].shape, (Shape{kCountedExtent, 3}));
  Arena arena;
  const std::vector<Output> outputs = arena.run(kMeans, {cloud()});
  EXPECT_EQ(values_of<float>(outputs[0]), (std::vector<float>{2, 1, 1, 5, 1, 1}));
  EXPECT_EQ(values_of<std::int32_t>(outputs[3]), (Integers{0, 1, -1, 0}));
  EXPECT_EQ(refusal([&] { run(kMeans, {cloud()}, outputs, {}); }),
            "voxelize_packed: outputs: expected a call of run_allocating, as their sizes depend on the data, "
            "got run");
}

TEST(packed_voxels, two_halves_fill_a_fixed_number_of_rows) {
  Arena arena;
  const auto assigned = arena.run(AssignVoxels{kMeans.point_cloud_range, kMeans.voxel_size}, {cloud()});
  EXPECT_EQ(values_of<std::int32_t>(assigned[0]), Integers{2});
  const auto means_in = [&](std::int32_t rows) {
    const PackVoxels pack{kMeans.point_cloud_range, kMeans.voxel_size, 0, rows, true};
    return values_of<float>(
        arena.run(pack, {as_input(assigned[1]), as_input(assigned[2]), as_input(assigned[3]), cloud()})[0]);
  };
  EXPECT_EQ(means_in(1), (std::vector<float>{2, 1, 1}));
  EXPECT_EQ(means_in(3), (std::vector<float>{2, 1, 1, 5, 1, 1, 0, 0, 0}));
}

}  // namespace
}  // namespace perceptops::test
