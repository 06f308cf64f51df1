#include <algorithm>
#include <functional>
#include <random>
#include <set>
#include <thread>

#include "core/bound_node.h"
#include "host.h"

namespace perceptops::tensorrt {
namespace {

int tensor_count(const NodeSpec& node) { return static_cast<int>(node.inputs.size() + node.outputs.size()); }

TEST_F(HostTest, OffersEveryNodeAndVersionInBothNamespaces) {
  std::size_t expected = 0;
  for (const ResolvedNode& type : all_nodes()) {
    for (const std::string_view version : type.node->versions) {
      for (const char* space : {"", "perceptops"}) {
        EXPECT_STREQ(library_.creator(type.node->name, space, version).getInterfaceInfo().kind,
                     "PLUGIN CREATOR_V3ONE");
        ++expected;
      }
    }
  }
  EXPECT_EQ(library_.creators().size(), expected);
  EXPECT_NO_THROW(static_cast<void>(library_.creator("MultiscaleDeformableAttnPlugin_TRT", "", "2")));
  EXPECT_EQ(tensorrt_.holder("EfficientNMS_TRT"), "nobody") << "loading must register nothing";
}

TEST_F(HostTest, ListsStocksFieldNames) {
  const auto names = [&](std::string_view node) {
    const trt::PluginFieldCollection& listed = *library_.creator(node).getFieldNames();
    std::set<std::string> all;
    for (int i = 0; i < listed.nbFields; ++i) all.insert(listed.fields[i].name);
    return all;
  };
  using Names = std::set<std::string>;
  EXPECT_EQ(names("EfficientNMS_TRT"),
            (Names{"score_threshold", "iou_threshold", "max_output_boxes", "background_class",
                   "score_activation", "class_agnostic", "box_coding", "max_candidates"}));
  EXPECT_EQ(names("TopkLastDim"), (Names{"type_id", "k", "is_largest", "axis"}));
  EXPECT_EQ(names("MultiscaleDeformableAttnPlugin_TRT"), Names{});
  EXPECT_EQ(names("VoxelGeneratorPlugin"), (Names{"max_num_points_per_voxel", "max_voxels",
                                                  "point_cloud_range", "voxel_feature_num", "voxel_size"}));
  EXPECT_EQ(names("FlattenConcat_TRT"), (Names{"axis", "ignoreBatch"}));
  EXPECT_EQ(names("PillarScatterPlugin"), Names{"dense_shape"});
  EXPECT_EQ(names("DecodeBbox3DPlugin"),
            (Names{"point_cloud_range", "anchors", "anchor_bottom_height", "dir_offset", "dir_limit_offset",
                   "num_dir_bins", "score_thresh"}));
}

TEST_P(NodeTest, KeepsItsCreatorsIdentityAndSaysWhoseItIs) {
  const NodeSpec& node = GetParam().largest;
  for (const char* space : {"", "perceptops"}) {
    const Plugin plugin(
        create(node.name, fields_of(node.attributes), trt::TensorRTPhase::kBUILD, space)->clone());
    EXPECT_EQ(core_of(plugin).getPluginName(), node.name);
    EXPECT_STREQ(core_of(plugin).getPluginVersion(), "1");
    EXPECT_STREQ(core_of(plugin).getPluginNamespace(), space);
    EXPECT_STREQ(build_of(plugin).getMetadataString(), "perceptops " PERCEPTOPS_VERSION);
    EXPECT_TRUE(tensorrt_.take_log().starts_with("3 perceptops: layer 'node_7': " + node.name +
                                                 " is served by perceptops"));
  }
}

TEST_P(NodeTest, BuildsWithDynamicShapesInAnyOrderOfCalls) {
  const Profile& profile = GetParam();
  const NodeSpec& node = profile.largest;
  const std::size_t workspace = workspace_size(create(node), profile);
  Plugin plugin;
  std::vector<std::function<void()>> calls{
      [&] { EXPECT_EQ(build_of(plugin).getNbOutputs(), std::ssize(node.outputs)); },
      [&] {
        EXPECT_TRUE(
            std::ranges::equal(output_types(plugin, node).value(), node.outputs, {}, {}, &TensorSpec::type));
      },
      [&] {
        const Profile found = with_output_shapes(plugin, profile).value();
        EXPECT_EQ(found.smallest.outputs, profile.smallest.outputs);
        EXPECT_EQ(found.largest.outputs, node.outputs);
      },
      [&] {
        for (int i = tensor_count(node) - 1; i >= 0; --i) EXPECT_TRUE(supports(plugin, profile, i)) << i;
      },
      [&] { EXPECT_TRUE(configure(plugin, profile)); },
      [&] { EXPECT_TRUE(configure(plugin, {profile.smallest, profile.smallest})); },
      [&] { EXPECT_EQ(workspace_size(plugin, profile), workspace); },
      [&] { EXPECT_TRUE(change_shapes(plugin, profile.smallest)); },
      [&] { EXPECT_EQ(runtime_of(plugin).setTactic(0), 0); },
      // Each of these outlives the plugin that it came from.
      [&] { plugin.reset(plugin->clone()); },
      [&] { plugin.reset(runtime_of(plugin).attachToContext(nullptr)); },
      [&] { plugin = create(node.name, serialize(plugin), trt::TensorRTPhase::kRUNTIME); }};
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    plugin = create(node);
    std::shuffle(calls.begin(), calls.end(), std::mt19937(seed));
    for (const auto& call : calls) call();
  }
  EXPECT_FALSE(logged_error(""));
}

TEST_P(NodeTest, WorkspaceFollowsTheProfilesLargestShapes) {
  const Profile& profile = GetParam();
  const Plugin plugin = create(profile.largest);
  EXPECT_EQ(workspace_size(plugin, profile), workspace_size(plugin, {profile.largest, profile.largest}));
  EXPECT_GE(workspace_size(plugin, profile), workspace_size(plugin, {profile.smallest, profile.smallest}));
  EXPECT_FALSE(logged_error(""));
}

TEST_P(NodeTest, RefusesOtherLayoutsAndTypesQuietly) {
  const Plugin plugin = create(GetParam().largest);
  const auto inputs = static_cast<int>(GetParam().largest.inputs.size());
  for (int i = 0; i < tensor_count(GetParam().largest); ++i) {
    EXPECT_FALSE(supports(plugin, GetParam(), i, trt::TensorFormat::kCHW2)) << i;
    Profile other = GetParam();
    if (i < inputs) {
      other.largest.inputs[static_cast<std::size_t>(i)].type = trt::DataType::kINT8;
    } else {
      other.largest.outputs[static_cast<std::size_t>(i - inputs)].type = trt::DataType::kINT8;
    }
    EXPECT_FALSE(supports(plugin, other, i)) << i;
  }
  EXPECT_FALSE(logged_error(""));
}

TEST_P(NodeTest, ContextsAttachConcurrently) {
  const Plugin source = deploy(GetParam());
  const Fields expected = serialize(deploy(GetParam()));
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) {
        const Plugin attached(runtime_of(source).attachToContext(nullptr));
        EXPECT_TRUE(change_shapes(attached, GetParam().smallest));
        EXPECT_EQ(serialize(i % 2 == 0 ? source : attached), expected);
      }
    });
  }
}

TEST_F(HostTest, NamesTheLayerTheNodeAndTheCauseOfABadShapeOrType) {
  const Profile good = profile_of("EfficientNMS_TRT");
  const Plugin plugin = create(good.largest);

  Profile bad = good;
  bad.smallest.inputs[0].dims[2] = bad.largest.inputs[0].dims[2] = 5;
  EXPECT_FALSE(with_output_shapes(plugin, bad));
  EXPECT_TRUE(logged_error("EfficientNMS_TRT: boxes: expected shape [B,A,4] = [?,?,4], got [?,?,5]"));

  bad = good;
  bad.largest.inputs[0].dims[2] = 3;
  EXPECT_FALSE(configure(plugin, bad));
  EXPECT_TRUE(logged_error("got [3,301,3] (at the profile's largest shapes)"));

  bad = good;
  bad.largest.inputs[1].type = trt::DataType::kINT32;
  EXPECT_FALSE(change_shapes(plugin, bad.largest));
  EXPECT_TRUE(logged_error("EfficientNMS_TRT: scores: expected float32 or float16 or bfloat16, got int32"));

  bad = good;
  bad.largest.outputs.pop_back();
  EXPECT_FALSE(output_types(plugin, bad.largest));
  EXPECT_TRUE(logged_error("EfficientNMS_TRT: outputs: expected 4 tensors, got 3"));
}

// A weakly typed builder asks with the network's types, and converts them afterwards.
TEST_P(NodeTest, DeclaresOutputTypesForAnyMixOfFloats) {
  const NodeSpec& node = GetParam().largest;
  const Plugin plugin = create(node);
  const auto is_float = [](trt::DataType type) {
    return type != trt::DataType::kINT32 && type != trt::DataType::kINT64;
  };
  for (unsigned halves = 0; halves < 1U << node.inputs.size(); ++halves) {
    NodeSpec mixed = node;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (!is_float(node.inputs[i].type)) continue;
      mixed.inputs[i].type = (halves >> i & 1U) != 0 ? trt::DataType::kHALF : trt::DataType::kFLOAT;
    }
    const auto types = output_types(plugin, mixed);
    ASSERT_TRUE(types) << tensorrt_.take_log();
    EXPECT_TRUE(std::ranges::equal(types.value(), node.outputs, {}, is_float,
                                   [&](const TensorSpec& output) { return is_float(output.type); }));
  }
}

TEST_F(HostTest, HalfPrecisionPointsAreDeclaredButMustBeConverted) {
  Profile half = profile_of("VoxelGeneratorPlugin");
  half.largest.inputs[0].type = trt::DataType::kHALF;
  const Plugin plugin = create(half.largest);
  EXPECT_EQ(output_types(plugin, half.largest),
            (std::vector{trt::DataType::kFLOAT, trt::DataType::kINT32, trt::DataType::kINT32}));
  EXPECT_FALSE(supports(plugin, half, 0));
}

// TensorRT bounds each tensor by itself, so two bounds on one extent may differ.
TEST_P(NodeTest, BuildsWhenTheInputsBoundsDoNotFitEachOther) {
  const Profile& fitting = GetParam();
  const Plugin plugin = create(fitting.largest);
  for (std::size_t i = 0; i < fitting.largest.inputs.size(); ++i) {
    Profile loose = fitting;
    auto& dims = loose.largest.inputs[i].dims;
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] != fitting.smallest.inputs[i].dims[axis]) dims[axis] += 9;
    }
    EXPECT_TRUE(configure(plugin, loose)) << tensorrt_.take_log();
    EXPECT_GE(workspace_size(plugin, loose), workspace_size(plugin, fitting));
    EXPECT_NE(create(fitting.largest.name, serialize(plugin), trt::TensorRTPhase::kRUNTIME), nullptr);
  }
}

TEST_F(HostTest, RefusesAtRunTimeAShapeThatOnlyThenIsSeenToBeBad) {
  Profile profile = profile_of("TopkLastDim");
  profile.smallest.inputs[0].dims[1] = 2;
  const Plugin plugin = deploy(profile);
  EXPECT_FALSE(change_shapes(plugin, profile.smallest));
  EXPECT_TRUE(logged_error("TopkLastDim: k: expected at most the axis's length, 2, got 3"));
  EXPECT_TRUE(change_shapes(plugin, profile.largest));
}

}  // namespace
}  // namespace perceptops::tensorrt
