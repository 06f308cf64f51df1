#include <gtest/gtest.h>

#include "core/devices.h"
#include "core/errors.h"
#include "core/operator.h"
#include "support/array.h"

namespace perceptops::test {
namespace {

struct Pin {
  std::string_view op;
  Attributes attributes;
  std::vector<std::pair<DType, Shape>> inputs;
  std::size_t on_cpu;
  std::size_t on_cuda;
};

// Programs and engines have reserved these bytes. Add rows, and never raise a number.
std::vector<Pin> pins() {
  const Attributes pillars{{"point_cloud_range", {0, -39.68, -3, 69.12, 39.68, 1}},
                           {"voxel_size", {0.16, 0.16, 4}},
                           {"max_voxels", {40000}},
                           {"max_points_per_voxel", {32}},
                           {"num_features", {10}}};
  const auto attention = [](DType type, Index queries, bool backward) {
    std::vector<std::pair<DType, Shape>> inputs{{type, {2, 13294, 8, 32}},
                                                {kI64, {4, 2}},
                                                {kI64, {4}},
                                                {type, {2, queries, 8, 4, 4, 2}},
                                                {type, {2, queries, 8, 4, 4}}};
    if (backward) inputs.push_back({type, {2, queries, 8, 32}});
    return inputs;
  };
  const auto fused = [&](Index queries, bool backward) {
    auto inputs = attention(kF16, queries, backward);
    inputs[3].second = {2, queries, 8, 16, 2};
    inputs[4].second = {2, queries, 8, 16};
    inputs.insert(inputs.begin() + 3, {kF32, {2, queries, 4, 2}});
    return inputs;
  };
  return {{"nms", {}, {{kF32, {1, 8400, 4}}, {kF32, {1, 8400, 80}}}, 1458560, 2688128},
          {"nms",
           {{"max_candidates", {5000}}, {"max_output_boxes", {300}}},
           {{kF16, {32, 8400, 4}}, {kF16, {32, 8400, 80}}},
           22290560,
           43008128},
          {"topk", {{"k", {8}}}, {{kBf16, {16384, 256}}}, 303232, 0},
          {"topk", {{"k", {300}}}, {{kF32, {8, 672000}}}, 606336, 1228928},
          {"topk", {{"k", {20000}}}, {{kF32, {1, 131072}}}, 975488, 710528},
          {"deformable_attention", {}, attention(kF16, 13294, false), 0, 106496},
          {"fused_deformable_attention", {}, fused(13294, false), 0, 106496},
          {"fused_deformable_attention_backward", {}, fused(300, true), 29070720, 29069696},
          {"deformable_attention_backward", {}, attention(kF32, 13294, true), 27227264, 0},
          {"deformable_attention_backward", {}, attention(kF16, 300, true), 27227264, 27226240},
          {"deformable_attention_backward",
           {{"deterministic", {1}}},
           attention(kF16, 13294, true),
           27227264,
           54452480},
          {"voxelize", pillars, {{kF32, {4, 204800, 4}}, {kI32, {4}}}, 9214080, 27603584},
          {"flatten_concat", {}, {{kF32, {8, 16, 38, 38}}, {kF32, {8, 24, 19, 19}}}, 0, 0},
          {"pillar_scatter",
           {{"dense_shape", {496, 432}}},
           {{kF16, {4, 40000, 64}}, {kI32, {4, 40000, 4}}, {kI32, {4}}},
           1281024,
           3428480},
          {"decode_boxes_3d",
           {{"point_cloud_range", pillars.at("point_cloud_range")},
            {"anchors", {4, 2, 1, 0, 4, 2, 1, 1.5}},
            {"anchor_bottom_height", {-1}}},
           {{kF32, {4, 248, 216, 2}}, {kF32, {4, 248, 216, 14}}, {kF32, {4, 248, 216, 4}}},
           56320,
           55680}};
}

TEST(workspace, no_minimum_grows) {
  for (const Pin& pin : pins()) {
    std::vector<Input> inputs(pin.inputs.size());
    std::ranges::transform(pin.inputs, inputs.begin(),
                           [](const auto& input) { return Input{nullptr, input.first, input.second}; });
    SCOPED_TRACE(text(pin.op, " of ", list_text(inputs[0].shape)));
    const auto bound = find_operator(pin.op).bind(pin.attributes);
    EXPECT_LE(bound->plan(inputs, Device::kCpu).workspace.minimum, pin.on_cpu);
    if (kBuiltWithCuda) {
      EXPECT_LE(bound->plan(inputs, Device::kCuda).workspace.minimum, pin.on_cuda);
    }
  }
}

}  // namespace
}  // namespace perceptops::test
