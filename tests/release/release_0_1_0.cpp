// Uses every function and class of release 0.1.0, as a program of that time could.

#include <array>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <type_traits>
#include <vector>

#include "perceptops/perceptops.h"
#include "perceptops/tensorrt.h"

namespace {

using namespace perceptops;

static_assert(std::is_base_of_v<std::runtime_error, Error> && std::is_base_of_v<Error, InvalidArgument>);
static_assert(std::is_same_v<Shape, BasicShape<std::int64_t>> && kMaxRank >= 8);
static_assert(std::is_same_v<decltype(perceptops_tensorrt_take_over), int(char*, std::size_t)>);
static_assert(std::is_same_v<decltype(perceptops_tensorrt_enqueue_count), std::uint64_t()>);

class OneThread final : public ThreadPool {
 public:
  [[nodiscard]] int concurrency() const override { return 1; }
  void parallel_for(std::size_t count, Task task, void* state) override {
    for (std::size_t i = 0; i < count; ++i) task(state, i);
  }
};

/// Links the three calls for an operator, each of which must refuse to work on nothing.
template <class Op>
bool refuses_nothing() {
  const auto refuses = [](const auto& call) {
    try {
      call();
    } catch (const InvalidArgument&) {
      return true;
    }
    return false;
  };
  return refuses([] { describe_outputs(Op{}, {}); }) &&
         refuses([] { workspace_size(Op{}, {}, Device::kCpu); }) && refuses([] { run(Op{}, {}, {}, {}); });
}

bool finds_the_two_largest() {
  const std::array<float, 4> x{3, 9, 1, 7};
  const std::array inputs{Input{x.data(), DType::kFloat32, {1, 4}}};
  const TopK op{2, -1, true};
  std::vector<Output> outputs = describe_outputs(op, inputs);
  std::array<float, 2> values{};
  std::array<std::int32_t, 2> indices{};
  outputs[0].data = values.data();
  outputs[1] = {.data = indices.data(), .dtype = DType::kInt32, .shape = outputs[1].shape};

  std::vector<std::byte> workspace(workspace_size(op, inputs, Device::kCpu));
  OneThread threads;
  run(op, inputs, outputs, Context{Device::kCpu, nullptr, workspace.data(), workspace.size(), &threads, 1});
  const Input next = as_input(outputs[0]);
  return values == std::array<float, 2>{9, 7} && indices == std::array<std::int32_t, 2>{1, 3} &&
         next.present() && next.bytes() == sizeof(values) && next.shape == Shape{1, 2};
}

bool describes_tensors() {
  const std::array extents{2, 3};
  Shape shape(extents.begin(), extents.end());
  shape.push_back(4);
  const BasicTensor<const void*> absent{};
  const Input& input = absent;
  return shape.rank() == 3 && shape[2] == 4 && shape.end() - shape.begin() == 3 &&
         element_count(shape) == 24 && !input.present() && size_of(DType::kBFloat16) == 2 &&
         name_of(DType::kFloat32) == "float32" && is_available(Device::kCpu);
}

}  // namespace

int main() try {
  const bool works = finds_the_two_largest() && describes_tensors() && refuses_nothing<Nms>() &&
                     refuses_nothing<TopK>() && refuses_nothing<DeformableAttention>() &&
                     refuses_nothing<Voxelize>() && refuses_nothing<FlattenConcat>() &&
                     refuses_nothing<PillarScatter>() && refuses_nothing<DecodeBoxes3d>();
  return works ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
