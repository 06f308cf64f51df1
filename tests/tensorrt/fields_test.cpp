#include <algorithm>

#include "host.h"

namespace perceptops::tensorrt {
namespace {

using FieldType = trt::PluginFieldType;
using namespace std::string_literals;

constexpr auto kRuntime = trt::TensorRTPhase::kRUNTIME;

Fields with(Fields fields, const StoredField& field) {
  std::erase_if(fields, [&](const StoredField& old) { return old.name == field.name; });
  fields.push_back(field);
  return fields;
}

Fields node_fields(std::string_view name) { return fields_of(profile_of(name).largest.attributes); }

// What release 0.1 wrote into engines. These bytes must open for ever: add to them, and never edit them.
Fields stored_nms() {
  return {{"perceptops_format", FieldType::kINT32, 1, "\x01\0\0\0"s},
          {"perceptops.score_threshold", FieldType::kFLOAT32, 1, "\0\0\x80\x3e"s},
          {"perceptops.iou_threshold", FieldType::kFLOAT32, 1, "\0\0\0\x3f"s},
          {"perceptops.max_output_boxes", FieldType::kINT32, 1, "\x07\0\0\0"s},
          {"perceptops.background_class", FieldType::kINT32, 1, "\xff\xff\xff\xff"s},
          {"perceptops.score_activation", FieldType::kINT32, 1, "\0\0\0\0"s},
          {"perceptops.class_agnostic", FieldType::kINT32, 1, "\0\0\0\0"s},
          {"perceptops.box_coding", FieldType::kINT32, 1, "\0\0\0\0"s},
          {"perceptops.max_candidates", FieldType::kINT32, 1, "\x88\x13\0\0"s}};
}

Fields stored_concat() {
  const std::vector<std::int64_t> workspace{0, 0, 4, 3, 3, 301, 301, 0, 2, 3, 5, 0, 2, 3, 301};
  return {{"perceptops_format", FieldType::kINT32, 1, "\x01\0\0\0"s},
          {"perceptops.axis", FieldType::kINT32, 1, "\x02\0\0\0"s},
          {"perceptops.ignoreBatch", FieldType::kINT32, 1, "\0\0\0\0"s},
          field_of("perceptops_workspace", FieldType::kINT64, workspace)};
}

/// What this release writes: it also says who sized the workspace.
Fields written_concat() {
  Fields fields = stored_concat();
  fields.push_back(field_of("perceptops_sized_by", FieldType::kINT32, std::vector{PERCEPTOPS_VERSION_PARTS}));
  return fields;
}

TEST_F(HostTest, OpensStoredFieldsOfFormat1) {
  const Profile nms = profile_of("EfficientNMS_TRT");
  const Plugin opened = create(nms.largest.name, stored_nms(), kRuntime);
  EXPECT_EQ(serialize(opened), serialize(create(nms.largest)));
  EXPECT_TRUE(change_shapes(opened, nms.smallest));

  const Profile concat = profile_of("FlattenConcat_TRT");
  EXPECT_EQ(serialize(create(concat.largest.name, stored_concat(), kRuntime)), stored_concat());
  EXPECT_EQ(serialize(create(concat.largest.name, written_concat(), kRuntime)), serialize(deploy(concat)));
}

TEST_F(HostTest, WritesFormat1) {
  EXPECT_EQ(serialize(create(profile_of("EfficientNMS_TRT").largest)), stored_nms());
  EXPECT_EQ(serialize(deploy(profile_of("FlattenConcat_TRT"))), written_concat());
}

TEST_P(NodeTest, StoredFieldsSurviveARoundTripInAnyOrder) {
  const Fields stored = serialize(deploy(GetParam()));
  EXPECT_EQ(serialize(create(GetParam().largest.name, {stored.rbegin(), stored.rend()}, kRuntime)), stored);
  for (const StoredField& given : fields_of(GetParam().largest.attributes)) {
    EXPECT_EQ(std::ranges::count(stored, "perceptops." + given.name, &StoredField::name), 1) << given.name;
  }
}

TEST_P(NodeTest, RefusesAnEngineThatStockBuilt) {
  const NodeSpec& node = GetParam().largest;
  EXPECT_EQ(create(node.name, fields_of(node.attributes), kRuntime), nullptr);
  EXPECT_TRUE(logged_error("another plugin of this name: build the engine again"));
}

TEST_F(HostTest, RefusesALaterFormat) {
  const StoredField format = field_of<std::int32_t>("perceptops_format", FieldType::kINT32, {2});
  EXPECT_EQ(create("EfficientNMS_TRT", with(stored_nms(), format), kRuntime), nullptr);
  EXPECT_TRUE(logged_error("perceptops_format: expected 1, got [2]: upgrade perceptops"));
}

TEST_F(HostTest, RefusesAnEngineThatReservedTooLittleWorkspace) {
  const Fields stored = serialize(deploy(profile_of("VoxelGeneratorPlugin")));
  const auto reserving = [&](const std::vector<std::int64_t>& numbers) {
    return create("VoxelGeneratorPlugin",
                  with(stored, field_of("perceptops_workspace", FieldType::kINT64, numbers)), kRuntime);
  };
  EXPECT_NE(reserving({std::int64_t{1} << 40, 0, 3, 1, 100000, 4, 3, 1, 1}), nullptr);
  EXPECT_EQ(reserving({1, 0, 3, 1, 100000, 4, 3, 1, 1}), nullptr);
  EXPECT_TRUE(logged_error("got 1 from an earlier release: build the engine again"));
  EXPECT_EQ(reserving({1, 0, 3, 1}), nullptr);
  EXPECT_TRUE(logged_error("cut off"));
}

TEST_F(HostTest, HandedOutFieldsOutliveALaterCall) {
  const Profile profile = profile_of("FlattenConcat_TRT");
  const Plugin plugin = create(profile.largest);
  const trt::PluginFieldCollection* early = runtime_of(plugin).getFieldsToSerialize();
  ASSERT_TRUE(configure(plugin, profile));
  EXPECT_EQ(serialize(plugin), written_concat());
  EXPECT_STREQ(early->fields[early->nbFields - 1].name, "perceptops.ignoreBatch");
}

TEST_F(HostTest, TakesANumberOfAnyType) {
  const std::string name = "max_output_boxes";
  for (const StoredField& seven :
       {field_of<std::int8_t>(name, FieldType::kINT8, {7}),
        field_of<std::int16_t>(name, FieldType::kINT16, {7}),
        field_of<std::int64_t>(name, FieldType::kINT64, {7}), field_of<float>(name, FieldType::kFLOAT32, {7}),
        field_of<double>(name, FieldType::kFLOAT64, {7}),
        field_of<std::uint16_t>(name, FieldType::kFLOAT16, {0x4700}),
        field_of<std::uint16_t>(name, FieldType::kBF16, {0x40e0})}) {
    EXPECT_EQ(serialize(create("EfficientNMS_TRT", with(node_fields("EfficientNMS_TRT"), seven))),
              stored_nms());
  }
}

TEST_F(HostTest, IgnoresUnknownFieldsAndCarriesNothingToTheNextNode) {
  const Fields fields = node_fields("EfficientNMS_TRT");
  const StoredField agnostic = field_of<std::int32_t>("class_agnostic", FieldType::kINT32, {1});
  EXPECT_NE(serialize(create("EfficientNMS_TRT", with(fields, agnostic))), stored_nms());
  EXPECT_EQ(serialize(create("EfficientNMS_TRT", with(fields, {"plugin_version", FieldType::kCHAR, 1, "1"}))),
            stored_nms());
}

TEST_F(HostTest, NamesABadField) {
  const auto refuses = [&](const StoredField& field, const std::string& complaint) {
    EXPECT_EQ(create("EfficientNMS_TRT", with(node_fields("EfficientNMS_TRT"), field)), nullptr);
    EXPECT_TRUE(logged_error("EfficientNMS_TRT: " + field.name + ": " + complaint));
  };
  refuses(field_of<std::int32_t>("max_output_boxes", FieldType::kINT32, {0}),
          "expected 1 to 16777216, got 0");
  refuses(field_of<float>("max_output_boxes", FieldType::kFLOAT32, {1.5}),
          "expected a 32-bit integer, got 1.5");
  refuses(field_of<std::int64_t>("background_class", FieldType::kINT64, {INT64_MAX}),
          "expected a 32-bit integer");
  refuses(field_of<std::int32_t>("box_coding", FieldType::kINT32, {2}), "expected 0 or 1, got 2");
  refuses(field_of<float>("iou_threshold", FieldType::kFLOAT32, {0.5, 0.5}), "expected 1 value, got 2");
  refuses({"iou_threshold", FieldType::kCHAR, 3, "0.5"}, "expected numbers");
  refuses({"iou_threshold", FieldType::kFLOAT32, -1, ""}, "expected 1 to 1048576 values, got -1");
  refuses({"iou_threshold", FieldType::kFLOAT32, INT32_MAX, ""}, "expected 1 to 1048576 values");
}

TEST_F(HostTest, SurvivesNullPointers) {
  const auto phase = trt::TensorRTPhase::kBUILD;
  trt::IPluginCreatorV3One& topk = library_.creator("TopkLastDim");
  const trt::PluginField nameless{};
  for (const trt::PluginFieldCollection& fields :
       {trt::PluginFieldCollection{1, &nameless}, *topk.getFieldNames()}) {
    EXPECT_EQ(topk.createPlugin("node_7", &fields, phase), nullptr);
    EXPECT_TRUE(logged_error("TopkLastDim: k: expected this attribute, got none"));
  }
  const trt::PluginFieldCollection broken{2, nullptr};
  EXPECT_EQ(topk.createPlugin("node_7", &broken, phase), nullptr);
  EXPECT_TRUE(logged_error("fields: expected an array"));
  EXPECT_NE(
      Plugin(library_.creator("MultiscaleDeformableAttnPlugin_TRT").createPlugin(nullptr, nullptr, phase)),
      nullptr);
}

}  // namespace
}  // namespace perceptops::tensorrt
