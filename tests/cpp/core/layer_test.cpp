#include "core/layer.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/refusal.h"
#include "support/find_layer_type.h"
#include "support/owned_call.h"
#include "support/sample_call.h"

namespace perceptops::test {
namespace {

Layer layer_with(std::string_view node, Attributes changes = {}) {
  const LayerType& type = *find_layer_type(node);
  changes.merge(sample_call(type).attributes);
  return {type, changes};
}

TEST(layer, every_released_node_keeps_its_operator_and_outputs) {
  const std::vector<std::tuple<std::string_view, std::string_view, std::size_t>> released{
      {"EfficientNMS_TRT", "nms", 4},
      {"EfficientIdxNMS_TRT", "nms", 5},
      {"EfficientNMSX_TRT", "nms", 5},
      {"YOLO_NMS_TRT", "nms", 5},
      {"PerceptopsNMS", "nms", 5},
      {"TopkLastDim", "topk", 2},
      {"MultiscaleDeformableAttnPlugin_TRT", "deformable_attention", 1},
      {"MMCVMultiScaleDeformableAttention", "deformable_attention", 1},
      {"VoxelGeneratorPlugin", "voxelize", 3},
      {"FlattenConcat_TRT", "flatten_concat", 1},
      {"PillarScatterPlugin", "pillar_scatter", 1},
      {"DecodeBbox3DPlugin", "decode_boxes_3d", 2}};
  for (const auto& [node, op, outputs] : released) {
    const LayerType* type = find_layer_type(node);
    ASSERT_NE(type, nullptr) << node;
    EXPECT_EQ(type->op->name, op);
    EXPECT_EQ(layer_with(node).describe_outputs(sample_call(*type).inputs).size(), outputs) << node;
  }
  EXPECT_EQ(find_layer_type("BatchedNMS_TRT"), nullptr);
}

TEST(layer, is_made_again_from_its_attributes) {
  for (const LayerType& type : layer_types()) {
    const Attributes stored = layer_with(type.node->name, {{"plugin_version", {1}}}).attributes();
    EXPECT_EQ(stored, sample_call(type).attributes) << type.node->name;
    EXPECT_EQ(Layer(type, stored).attributes(), stored);
  }
}

TEST(layer, needs_only_its_required_attributes) {
  for (const LayerType& type : layer_types()) {
    for (const NodeAttribute& attribute : type.node->attributes) {
      Attributes others = sample_call(type).attributes;
      others.erase(std::string(attribute.name));
      EXPECT_EQ(refusal([&] { Layer(type, others); }),
                attribute.presence == Presence::kOptional
                    ? "(it was accepted)"
                    : text(type.node->name, ": ", attribute.name, ": expected this attribute, got none"));
    }
  }
}

TEST(layer, stock_nms_caps_its_candidates_and_ours_does_not) {
  for (const auto& [node, cap] : {std::pair{"EfficientNMS_TRT", 5000.0}, {"PerceptopsNMS", 0.0}}) {
    Attributes attributes = sample_call(*find_layer_type(node)).attributes;
    attributes.erase("max_candidates");
    EXPECT_EQ(Layer(*find_layer_type(node), attributes).attributes().at("max_candidates"),
              AttributeValue{cap});
  }
}

TEST(layer, errors_use_the_nodes_spelling) {
  EXPECT_EQ(refusal([] { layer_with("EfficientNMS_TRT", {{"box_coding", {2}}}); }),
            "EfficientNMS_TRT: box_coding: expected 0 or 1, got 2");
  const Layer layer = layer_with("VoxelGeneratorPlugin", {{"voxel_feature_num", {11}}});
  EXPECT_EQ(refusal([&] { static_cast<void>(layer.describe_outputs(sample_call(layer.type()).inputs)); }),
            "VoxelGeneratorPlugin: voxel_feature_num: expected 1 to 10, got 11");
}

TEST(layer, a_stated_type_must_be_the_inputs) {
  const Layer layer = layer_with("TopkLastDim", {{"type_id", {7}}});
  EXPECT_EQ(layer.attributes().at("type_id"), AttributeValue{7});
  EXPECT_EQ(layer.output_types(std::vector{kBf16}), (std::vector{kBf16, kI32}));
  EXPECT_FALSE(layer.accepts_prefix(std::vector{kF32}));
  EXPECT_EQ(refusal([&] { static_cast<void>(layer.output_types(std::vector{kF32})); }),
            "TopkLastDim: type_id: expected the input's type, float32, got bfloat16");
  EXPECT_TRUE(
      refusal([] { layer_with("TopkLastDim", {{"type_id", {2}}}); }).starts_with("TopkLastDim: type_id"));
}

TEST(layer, judges_types_by_those_before_them) {
  const Layer nms = layer_with("EfficientNMS_TRT");
  EXPECT_TRUE(nms.accepts_prefix(std::vector{kF16}));
  EXPECT_TRUE(nms.accepts_prefix(std::vector{kF32, kBf16, kBf16}));
  EXPECT_FALSE(nms.accepts_prefix(std::vector{kF16, kF32}));
  EXPECT_FALSE(nms.accepts_prefix(std::vector(4, kF32)));
  const Layer concat = layer_with("FlattenConcat_TRT");
  EXPECT_TRUE(concat.accepts_prefix(std::vector(40, kI32)));
  EXPECT_FALSE(concat.accepts_prefix(std::vector{kI32, kI32, kF32}));
}

TEST(layer, runs_with_its_inputs_in_the_nodes_order) {
  const Array boxes = Array::of(kF32, {1, 2, 4}, {0, 0, 1, 1, 0, 0, 1, 1});
  const Array scores = Array::of(kF32, {1, 2, 1}, {0.5, 0.75});
  const Array thresholds = Array::of(kF32, {2}, {0.6, 0.5});
  const Array anchors = Array::of(kF32, {1, 2, 4}, {0, 0, 0, 0, 10, 20, 30, 40});
  const std::vector inputs{boxes.view(), scores.view(), thresholds.view(), anchors.view()};
  const Layer layer = layer_with("PerceptopsNMS");
  const OwnedCall call(layer, inputs);
  layer.run(inputs, call.outputs, call.context);
  EXPECT_EQ(*static_cast<std::int32_t*>(call.outputs[0].data), 1);
  EXPECT_EQ(static_cast<float*>(call.outputs[1].data)[3], 41);
}

}  // namespace
}  // namespace perceptops::test
