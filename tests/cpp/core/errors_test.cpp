#include <gtest/gtest.h>

#include "core/devices.h"
#include "core/refusal.h"
#include "core/strides.h"
#include "support/owned_call.h"
#include "support/random.h"
#include "support/sample_call.h"

namespace perceptops::test {
namespace {

std::string attribute_refusal(std::string_view name, const char* attribute, const AttributeValue& value) {
  const Operator& op = find_operator(name);
  SampleCall call = sample_call(op);
  call.attributes[attribute] = value;
  return refusal([&] { static_cast<void>(op.bind(call.attributes)->describe_outputs(call.inputs)); });
}

std::string input_refusal(std::string_view name, std::size_t position, DType dtype, const Shape& shape) {
  const Operator& op = find_operator(name);
  SampleCall call = sample_call(op);
  call.inputs[position] = {nullptr, dtype, shape};
  return refusal([&] { static_cast<void>(op.bind(call.attributes)->describe_outputs(call.inputs)); });
}

testing::AssertionResult blames(const std::string& message, std::string_view op, std::string_view argument) {
  if (message.starts_with(text(op, ": ", argument)) && message.find(": expected ") != std::string::npos &&
      message.find(", got ") != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << op << " should blame " << argument << ": " << message;
}

TEST(errors, name_a_bad_attribute) {
  EXPECT_EQ(attribute_refusal("nms", "iou_threshold", {-0.5}),
            "nms: iou_threshold: expected at least 0, got -0.5");
  EXPECT_EQ(attribute_refusal("nms", "score_threshold", {kNan}),
            "nms: score_threshold: expected at least 0, got nan");
  EXPECT_EQ(attribute_refusal("nms", "sigmoid", {2}), "nms: sigmoid: expected 0 or 1, got 2");
  EXPECT_EQ(attribute_refusal("topk", "k", {1.5}), "topk: k: expected a 32-bit integer, got 1.5");
  EXPECT_EQ(attribute_refusal("topk", "k", {5}), "topk: k: expected at most the axis's length, 4, got 5");
  EXPECT_EQ(attribute_refusal("topk", "axis", {3}), "topk: axis: expected -3 to 2, got 3");
  EXPECT_EQ(attribute_refusal("voxelize", "voxel_size", {1, 1}),
            "voxelize: voxel_size: expected 3 values, got 2");
  EXPECT_EQ(attribute_refusal("voxelize", "voxel_size", {1, 0, 1}),
            "voxelize: voxel_size: expected positive sizes, got [1,0,1]");
  EXPECT_EQ(attribute_refusal("voxelize", "num_features", {11}),
            "voxelize: num_features: expected 1 to 10, got 11");
  EXPECT_EQ(attribute_refusal("flatten_concat", "axis", {0}), "flatten_concat: axis: expected 1 to 3, got 0");
  EXPECT_TRUE(blames(attribute_refusal("voxelize", "point_cloud_range", {0, 0, 8, 8, 8, 0}), "voxelize",
                     "point_cloud_range"));
  EXPECT_TRUE(
      blames(attribute_refusal("pillar_scatter", "dense_shape", {0, 5}), "pillar_scatter", "dense_shape"));
  EXPECT_TRUE(
      blames(attribute_refusal("decode_boxes_3d", "anchors", {1, 2, 3, 4}), "decode_boxes_3d", "anchors"));
}

TEST(errors, no_attribute_takes_nan_a_huge_number_or_nothing) {
  for (const Operator* op : operators()) {
    EXPECT_TRUE(blames(attribute_refusal(op->name, "colour", {1}), op->name, "colour"));
    for (const auto& [name, valid] : op->bind(sample_call(*op).attributes)->attributes()) {
      const std::size_t length = std::max<std::size_t>(valid.size(), 1);
      const bool any_length =
          std::ranges::find(op->attributes, name, &AttributeSpec::name)->length == AttributeSpec::kAnyLength;
      for (const AttributeValue& value :
           {AttributeValue(length, kNan), AttributeValue(length, 1e300), AttributeValue()}) {
        if (value.empty() && any_length) continue;
        EXPECT_TRUE(blames(attribute_refusal(op->name, name.c_str(), value), op->name, name));
      }
    }
  }
}

TEST(errors, name_a_bad_shape_or_type) {
  EXPECT_EQ(input_refusal("nms", 0, kF32, {4, 5, 4}),
            "nms: boxes: expected shape [B,A,4] = [4,4,4], got [4,5,4]");
  EXPECT_EQ(input_refusal("nms", 0, kF16, {4, 4, 4}),
            "nms: boxes: expected float32 or float64 or the type of scores (float32), got float16");
  EXPECT_EQ(input_refusal("topk", 0, kF32, {3, 0}), "topk: k: expected at most the axis's length, 0, got 2");
  EXPECT_EQ(input_refusal("topk", 0, kI64, {3}),
            "topk: x: expected float32 or float16 or bfloat16 or int32, got int64");
  EXPECT_EQ(input_refusal("voxelize", 0, kF32, {4, 9, 2}),
            "voxelize: points: expected shape [N,M,C] with C at least 3, got [4,9,2]");
  EXPECT_EQ(input_refusal("flatten_concat", 1, kF32, {3, 2}),
            "flatten_concat: inputs[1]: expected shape [4,...], got [3,2]");
  EXPECT_EQ(input_refusal("flatten_concat", 1, kI32, {4, 2}),
            "flatten_concat: inputs[1]: expected float32 like the first, got int32");
}

TEST(errors, every_input_has_its_rank_extents_and_presence_checked) {
  for (const Operator* op : operators()) {
    const std::vector<Input> inputs = sample_call(*op).inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = op->signature.input_at(i);
      Shape negative = inputs[i].shape;
      negative[0] = -1;
      EXPECT_TRUE(blames(input_refusal(op->name, i, inputs[i].dtype, {}), op->name, port.name));
      EXPECT_TRUE(blames(input_refusal(op->name, i, inputs[i].dtype, negative), op->name, port.name));
      if (port.presence == Presence::kOptional) continue;
      EXPECT_TRUE(blames(input_refusal(op->name, i, DType::kNone, {}), op->name, port.name));
    }
  }
}

/// Bends a valid call, and checks that it is refused before anything is written.
void expect_run_refused(const Operator& op, std::string_view argument,
                        const std::function<void(OwnedCall&)>& bend) {
  const SampleCall sample = sample_call(op);
  const auto bound = op.bind(sample.attributes);
  OwnedCall call(*bound, sample.inputs);
  for (Bytes& bytes : call.memory) bytes.assign(bytes.size(), std::byte{0x11});
  const std::vector<Bytes> before = call.memory;
  bend(call);
  const std::string message = refusal([&] {
    if (op.counted) static_cast<void>(bound->count(call.inputs, {call.context}));
    bound->run(call.inputs, call.outputs, {call.context});
  });
  EXPECT_TRUE(blames(message, op.name, argument));
  EXPECT_EQ(call.memory, before);
}

TEST(errors, run_checks_the_outputs) {
  for (const Operator* op : operators()) {
    if (op->counted) continue;
    const std::string_view output = op->signature.outputs[0].name;
    expect_run_refused(*op, output, [](OwnedCall& call) { call.outputs[0].data = nullptr; });
    expect_run_refused(*op, text("output ", output), [](OwnedCall& call) { ++call.outputs[0].shape[0]; });
    expect_run_refused(*op, text("output ", output), [](OwnedCall& call) { call.outputs[0].dtype = kI64; });
    expect_run_refused(*op, text("output ", output), [](OwnedCall& call) { call.outputs.clear(); });
    expect_run_refused(*op, "outputs", [](OwnedCall& call) { call.outputs.resize(9); });
    expect_run_refused(*op, op->signature.outputs.back().name, [](OwnedCall& call) {
      for (const Index step : dense_strides(call.outputs.back().shape))
        call.outputs.back().strides.push_back(2 * step);
    });
  }
}

TEST(errors, run_checks_pointers_and_workspace) {
  for (const Operator* op : operators()) {
    const std::string_view input = op->signature.inputs[0].name;
    expect_run_refused(*op, input, [](OwnedCall& call) { call.inputs[0].data = nullptr; });
    if (size_of(sample_call(*op).inputs[0].dtype) > 1) {
      expect_run_refused(*op, input, [](OwnedCall& call) { call.inputs[0].data = &call.memory[0][1]; });
    }
    if (!kBuiltWithCuda) {
      expect_run_refused(*op, "device", [](OwnedCall& call) { call.context.device = Device::kCuda; });
    }
    const SampleCall sample = sample_call(*op);
    const std::size_t minimum =
        op->bind(sample.attributes)->plan(sample.inputs, Device::kCpu).workspace.minimum;
    if (minimum == 0) continue;
    expect_run_refused(*op, "workspace",
                       [&](OwnedCall& call) { call.context.workspace_bytes = minimum - 1; });
    expect_run_refused(*op, "workspace", [](OwnedCall& call) { call.context.workspace = nullptr; });
  }
}

TEST(errors, strides_are_checked) {
  for (const Operator* op : operators()) {
    const Port& input = op->signature.inputs[0];
    const auto stride = [](auto& tensor, Index factor) {
      for (const Index step : dense_strides(tensor.shape)) tensor.strides.push_back(step * factor);
    };
    expect_run_refused(*op, input.name, [&](OwnedCall& call) { stride(call.inputs[0], -1); });
    expect_run_refused(*op, input.name, [&](OwnedCall& call) { stride(call.inputs[0], Index{1} << 41); });
    if (!input.strided)
      expect_run_refused(*op, input.name, [&](OwnedCall& call) { stride(call.inputs[0], 2); });

    const SampleCall sample = sample_call(*op);
    std::vector<Input> spelled_out = sample.inputs;
    for (Input& each : spelled_out) stride(each, 1);
    EXPECT_NO_THROW(static_cast<void>(op->bind(sample.attributes)->describe_outputs(spelled_out)));
  }
}

TEST(optional_tensors, are_left_alone_whatever_their_pointer) {
  const Operator& op = find_operator("voxelize");
  const SampleCall sample = sample_call(op);
  const auto bound = op.bind(sample.attributes);
  OwnedCall call(*bound, sample.inputs);  // all points at the origin, and a num_points of zero
  call.inputs[1].dtype = call.outputs[3].dtype = DType::kNone;
  bound->run(call.inputs, call.outputs, {call.context});
  EXPECT_EQ(*static_cast<std::int32_t*>(call.outputs[2].data), 1);
  EXPECT_EQ(*static_cast<std::int32_t*>(call.outputs[3].data), 0);
}

TEST(errors, name_an_unknown_operator) {
  EXPECT_EQ(refusal([] { find_operator("sort"); }), "there is no operator named sort");
}

TEST(limits, refuse_large_tensors_from_their_shapes_alone) {
  constexpr Index k2To31 = Index{1} << 31;
  EXPECT_EQ(input_refusal("topk", 0, kF16, {k2To31}),
            "topk: x: expected an axis of length at most 2147483647, got [2147483648]");
  EXPECT_EQ(input_refusal("topk", 0, kF16, {1 << 9, k2To31 - 1}), "(it was accepted)");
  EXPECT_EQ(input_refusal("nms", 1, kF32, {4, 1 << 16, 1 << 15}),
            "nms: scores: expected A*C at most 2147483647, got [4,65536,32768]");
  EXPECT_EQ(input_refusal("voxelize", 0, kF32, {4, (1 << 29) + 1, 4}),
            "voxelize: points: expected M at most 536870912, got [4,536870913,4]");
  for (const Shape& shape :
       {Shape{1 << 20, (1 << 20) + 1}, Shape{k2To31 * 2, k2To31 * 2}, Shape{0, k2To31, k2To31, 4}}) {
    EXPECT_EQ(input_refusal("topk", 0, kF32, shape),
              "topk: x: expected no negative extent and at most 2^40 elements, got " + list_text(shape));
  }
  EXPECT_EQ(refusal([] { Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}; }), "a tensor has at most 8 dimensions");
}

TEST(limits, refuse_large_attributes) {
  EXPECT_EQ(attribute_refusal("nms", "max_output_boxes", {0x1p24 + 1}),
            "nms: max_output_boxes: expected 1 to 16777216, got 16777217");
  EXPECT_EQ(attribute_refusal("voxelize", "max_voxels", {0x1p26 + 1}),
            "voxelize: max_voxels: expected 1 to 67108864, got 67108865");
  EXPECT_EQ(
      attribute_refusal("voxelize", "voxel_size", {1, 0x1p-18, 1}),
      "voxelize: voxel_size: expected a grid of 1 to 1048576 cells along each axis, got 2097152 along y");
  EXPECT_TRUE(blames(attribute_refusal("pillar_scatter", "dense_shape", {65536, 65536}), "pillar_scatter",
                     "dense_shape"));
  EXPECT_TRUE(blames(attribute_refusal("decode_boxes_3d", "anchor_bottom_height", AttributeValue(65)),
                     "decode_boxes_3d", "anchor_bottom_height"));
}

TEST(limits, hold_for_outputs_too) {
  const Operator& op = find_operator("voxelize");
  SampleCall call = sample_call(op);
  call.attributes["max_voxels"] = {0x1p26};
  call.attributes["max_points_per_voxel"] = {0x1p16};
  const auto size = [&] {
    static_cast<void>(op.bind(call.attributes)->workspace_size(call.inputs, Device::kCpu));
  };
  EXPECT_TRUE(blames(refusal(size), "voxelize", "features"));
}

}  // namespace
}  // namespace perceptops::test
