// Uses every function and class that release 0.2.0 added, as a program of that time could.

#include <array>
#include <cstddef>
#include <iostream>
#include <vector>

#include "perceptops/perceptops.h"

namespace {

using namespace perceptops;

/// Links the four calls for an operator, each of which must refuse to work on nothing.
template <class... Ops>
bool refuse_nothing() {
  const auto refuses = [](const auto& call) {
    try {
      call();
    } catch (const InvalidArgument&) {
      return true;
    }
    return false;
  };
  return ((refuses([] { describe_outputs(Ops{}, {}); }) &&
           refuses([] { workspace_size(Ops{}, {}, Device::kCpu); }) &&
           refuses([] { minimum_workspace_size(Ops{}, {}, Device::kCpu); }) &&
           refuses([] { run(Ops{}, {}, {}, {}); })) &&
          ...);
}

bool reads_strided_boxes_in_the_least_workspace() {
  const std::array<float, 10> columns{0, 1, 0, 0, 3, 3, 1, 1, 0, 0};  // two boxes, value by value
  const Input boxes{.data = columns.data(), .dtype = DType::kFloat32, .shape = {2, 5}, .strides = {1, 2}};
  const std::array inputs{boxes, boxes};
  const RotatedIou op{.aligned = false, .overlap = Overlap::kIou};
  std::vector<Output> outputs = describe_outputs(op, inputs);
  std::array<float, 4> overlaps{};
  outputs[0].data = overlaps.data();
  std::vector<std::byte> workspace(minimum_workspace_size(op, inputs, Device::kCpu));
  run(op, inputs, outputs, {.workspace = workspace.data(), .workspace_bytes = workspace.size()});
  return overlaps[0] > 0.999F && overlaps[1] > 0.499F && overlaps[1] < 0.501F;
}

}  // namespace

int main() try {
  const bool works =
      reads_strided_boxes_in_the_least_workspace() &&
      refuse_nothing<FusedDeformableAttention, RotatedIou, RotatedNms, AssignVoxels, PackVoxels,
                     PackedPillarScatter>() &&
      refuse_nothing<Nms, TopK, DeformableAttention, Voxelize, FlattenConcat, PillarScatter, DecodeBoxes3d>();
  return works ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
