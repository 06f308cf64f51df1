#include "core/bound_node.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/refusal.h"
#include "support/find_node.h"
#include "support/owned_call.h"
#include "support/sample_call.h"

namespace perceptops::test {
namespace {

BoundNode node_with(std::string_view node, Attributes changes = {}) {
  const ResolvedNode& type = *find_node(node);
  changes.merge(sample_call(type).attributes);
  return {type, changes};
}

TEST(bound_node, every_released_node_keeps_its_outputs) {
  const std::string detections = "[3,1][3,100,4][3,100][3,100]";
  const std::vector<std::pair<std::string_view, std::string>> released{
      {"EfficientNMS_TRT", detections},
      {"EfficientIdxNMS_TRT", detections + "[3,100]"},
      {"EfficientNMSX_TRT", detections + "[3,100]"},
      {"YOLO_NMS_TRT", detections + "[3,100]"},
      {"PerceptopsNMS", detections + "[3,100]"},
      {"TopkLastDim", "[3,4,2][3,4,2]"},
      {"MultiscaleDeformableAttnPlugin_TRT", "[3,7,5,6]"},
      {"MMCVMultiScaleDeformableAttention", "[3,7,30]"},
      {"VoxelGeneratorPlugin", "[3,5,3,9][3,5,4][3]"},
      {"FlattenConcat_TRT", "[3,34,1,1]"},
      {"PillarScatterPlugin", "[3,5,3,5]"},
      {"DecodeBbox3DPlugin", "[3,40,9][3]"}};
  for (const auto& [node, expected] : released) {
    const ResolvedNode* type = find_node(node);
    ASSERT_NE(type, nullptr) << node;
    const SampleCall call = sample_call(*type, [next = Index{3}]() mutable { return next++; });
    std::string shapes;
    for (const Output& output : node_with(node).describe_outputs(call.inputs))
      shapes += list_text(output.shape);
    EXPECT_EQ(shapes, expected) << node;
  }
}

/// No two values are alike, flags apart, so a name that reaches another field shows.
TEST(bound_node, each_released_attribute_reaches_its_field) {
  struct Spelling {
    const char* name;
    const char* field;
    AttributeValue value;
  };
  const std::vector<Spelling> nms{{"max_output_boxes", "max_output_boxes", {9}},
                                  {"background_class", "background_class", {2}},
                                  {"score_activation", "sigmoid", {1}},
                                  {"class_agnostic", "class_agnostic", {1}},
                                  {"box_coding", "box_format", {1}},
                                  {"max_candidates", "max_candidates", {77}}};
  std::vector efficient = nms;
  efficient.push_back({"score_threshold", "score_threshold", {0.125}});
  efficient.push_back({"iou_threshold", "iou_threshold", {0.75}});
  const AttributeValue range{0, 0, 0, 16, 16, 16};
  const std::vector<std::pair<std::string_view, std::vector<Spelling>>> released{
      {"EfficientNMS_TRT", efficient},
      {"EfficientIdxNMS_TRT", efficient},
      {"EfficientNMSX_TRT", efficient},
      {"YOLO_NMS_TRT", efficient},
      {"PerceptopsNMS", nms},
      {"TopkLastDim", {{"k", "k", {3}}, {"is_largest", "largest", {0}}, {"axis", "axis", {1}}}},
      {"VoxelGeneratorPlugin",
       {{"point_cloud_range", "point_cloud_range", range},
        {"voxel_size", "voxel_size", {2, 2, 2}},
        {"max_voxels", "max_voxels", {6}},
        {"max_num_points_per_voxel", "max_points_per_voxel", {7}},
        {"voxel_feature_num", "num_features", {8}}}},
      {"FlattenConcat_TRT", {{"axis", "axis", {3}}, {"ignoreBatch", "ignore_batch", {1}}}},
      {"PillarScatterPlugin", {{"dense_shape", "dense_shape", {6, 7}}}},
      {"DecodeBbox3DPlugin",
       {{"point_cloud_range", "point_cloud_range", range},
        {"anchors", "anchors", {5, 3, 2, 0, 5, 3, 2, 1}},
        {"anchor_bottom_height", "anchor_bottom_height", {-2}},
        {"score_thresh", "score_threshold", {0.5}},
        {"dir_offset", "dir_offset", {0.25}},
        {"dir_limit_offset", "dir_limit_offset", {0.125}},
        {"num_dir_bins", "num_dir_bins", {4}}}}};
  for (const auto& [node, spellings] : released) {
    for (const auto& [name, field, value] : spellings) {
      Attributes expected = node_with(node).bound().attributes();
      ASSERT_NE(expected.at(field), value) << node << ": " << name;
      expected.at(field) = value;
      EXPECT_EQ(node_with(node, {{name, value}}).bound().attributes(), expected) << node << ": " << name;
    }
  }
}

TEST(bound_node, is_made_again_from_its_attributes) {
  for (const ResolvedNode& type : all_nodes()) {
    const BoundNode first = node_with(type.node->name, {{"plugin_version", {1}}});
    EXPECT_FALSE(first.attributes().contains("plugin_version"));
    EXPECT_EQ(BoundNode(type, first.attributes()).bound().attributes(), first.bound().attributes())
        << type.node->name;
  }
}

TEST(bound_node, needs_only_its_required_attributes) {
  for (const ResolvedNode& type : all_nodes()) {
    for (const NodeAttribute& attribute : type.node->attributes) {
      Attributes others = sample_call(type).attributes;
      others.erase(std::string(attribute.name));
      EXPECT_EQ(refusal([&] { BoundNode(type, others); }),
                attribute.presence == Presence::kOptional
                    ? "(it was accepted)"
                    : text(type.node->name, ": ", attribute.name, ": expected this attribute, got none"));
    }
  }
}

TEST(bound_node, stock_nms_caps_its_candidates_and_ours_does_not) {
  for (const auto& [node, cap] : {std::pair{"EfficientNMS_TRT", 5000.0}, {"PerceptopsNMS", 0.0}}) {
    Attributes attributes = sample_call(*find_node(node)).attributes;
    attributes.erase("max_candidates");
    EXPECT_EQ(BoundNode(*find_node(node), attributes).attributes().at("max_candidates"), AttributeValue{cap});
  }
}

TEST(bound_node, errors_use_the_nodes_spelling) {
  EXPECT_EQ(refusal([] { node_with("EfficientNMS_TRT", {{"box_coding", {2}}}); }),
            "EfficientNMS_TRT: box_coding: expected 0 or 1, got 2");
  const BoundNode bound = node_with("VoxelGeneratorPlugin", {{"voxel_feature_num", {11}}});
  EXPECT_EQ(refusal([&] { static_cast<void>(bound.describe_outputs(sample_call(bound.type()).inputs)); }),
            "VoxelGeneratorPlugin: voxel_feature_num: expected 1 to 10, got 11");
}

TEST(bound_node, a_stated_type_must_be_the_inputs) {
  const BoundNode bound = node_with("TopkLastDim", {{"type_id", {7}}});
  EXPECT_EQ(bound.attributes().at("type_id"), AttributeValue{7});
  EXPECT_EQ(bound.output_types(std::vector{kBf16}), (std::vector{kBf16, kI32}));
  EXPECT_FALSE(bound.accepts_prefix(std::vector{kF32}));
  EXPECT_EQ(refusal([&] { static_cast<void>(bound.output_types(std::vector{kF32})); }),
            "TopkLastDim: type_id: expected the input's type, float32, got bfloat16");
  EXPECT_TRUE(
      refusal([] { node_with("TopkLastDim", {{"type_id", {2}}}); }).starts_with("TopkLastDim: type_id"));
}

TEST(bound_node, judges_types_by_those_before_them) {
  const BoundNode nms = node_with("EfficientNMS_TRT");
  EXPECT_TRUE(nms.accepts_prefix(std::vector{kF16}));
  EXPECT_TRUE(nms.accepts_prefix(std::vector{kF32, kBf16, kBf16}));
  EXPECT_FALSE(nms.accepts_prefix(std::vector{kF16, kF32}));
  EXPECT_FALSE(nms.accepts_prefix(std::vector(4, kF32)));
  const BoundNode concat = node_with("FlattenConcat_TRT");
  EXPECT_TRUE(concat.accepts_prefix(std::vector(40, kI32)));
  EXPECT_FALSE(concat.accepts_prefix(std::vector{kI32, kI32, kF32}));
}

TEST(bound_node, runs_with_its_inputs_in_the_nodes_order) {
  const Array boxes = Array::of(kF32, {1, 2, 4}, {0, 0, 1, 1, 0, 0, 1, 1});
  const Array scores = Array::of(kF32, {1, 2, 1}, {0.5, 0.75});
  const Array thresholds = Array::of(kF32, {2}, {0.6, 0.5});
  const Array anchors = Array::of(kF32, {1, 2, 4}, {0, 0, 0, 0, 10, 20, 30, 40});
  const std::vector inputs{boxes.view(), scores.view(), thresholds.view(), anchors.view()};
  const BoundNode bound = node_with("PerceptopsNMS");
  const OwnedCall call(bound, inputs);
  bound.run(inputs, call.outputs, call.context);
  EXPECT_EQ(*static_cast<std::int32_t*>(call.outputs[0].data), 1);
  EXPECT_EQ(static_cast<float*>(call.outputs[1].data)[3], 41);
}

}  // namespace
}  // namespace perceptops::test
