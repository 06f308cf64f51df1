#include <perceptops/perceptops.h>

#include <iostream>
#include <vector>

int main() {
  using perceptops::DType;
  const std::vector<float> boxes{0, 0, 10, 10, 1, 1, 11, 11, 50, 50, 60, 60};
  const std::vector<float> scores{0.9F, 0.8F, 0.6F};
  const std::vector<perceptops::Input> inputs{{boxes.data(), DType::kFloat32, {1, 3, 4}},
                                              {scores.data(), DType::kFloat32, {1, 3, 1}}};
  perceptops::Nms nms;
  nms.iou_threshold = 0.5F;
  nms.max_output_boxes = 10;

  // The caller owns all memory: the outputs and the workspace.
  std::vector<perceptops::Output> outputs = perceptops::describe_outputs(nms, inputs);
  std::vector<std::vector<std::byte>> memory;
  for (perceptops::Output& output : outputs) output.data = memory.emplace_back(output.bytes()).data();
  std::vector<std::byte> workspace(perceptops::workspace_size(nms, inputs, perceptops::Device::kCpu));
  perceptops::Context context;
  context.workspace = workspace.data();
  context.workspace_bytes = workspace.size();

  perceptops::run(nms, inputs, outputs, context);

  const int count = *static_cast<const std::int32_t*>(outputs[0].data);
  const auto* kept_scores = static_cast<const float*>(outputs[2].data);
  const auto* kept_indices = static_cast<const std::int32_t*>(outputs[4].data);
  for (int i = 0; i < count; ++i)
    std::cout << "box " << kept_indices[i] << " scores " << kept_scores[i] << '\n';
}
