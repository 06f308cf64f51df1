#include <cstring>
#include <deque>
#include <random>

#include "core/bound_node.h"
#include "core/devices.h"
#include "core/scalar.h"
#include "host.h"
#include "hosts/tensorrt/tensors.h"
#include "hosts/tensorrt/workspace.h"
#include "support/device.h"
#include "support/find_node.h"

namespace perceptops::tensorrt {
namespace {

using Bytes = std::vector<std::byte>;

constexpr std::size_t kGuardBytes = 256;

/// Floats in 0..1 and integers in 1..4, which every node makes something of.
Bytes random_values(const Output& tensor, std::mt19937& random) {
  Bytes bytes;
  const auto append = [&](auto value) {
    const auto view = std::as_bytes(std::span(&value, 1));
    for (const std::byte byte : view) bytes.push_back(byte);
  };
  while (bytes.size() < tensor.bytes()) {
    const float real = static_cast<float>(random() % 1024) / 1024;
    const auto whole = static_cast<std::int32_t>(random() % 4) + 1;
    if (tensor.dtype == DType::kFloat32) append(real);
    if (tensor.dtype == DType::kFloat16) append(from_float<Float16>(real));
    if (tensor.dtype == DType::kBFloat16) append(from_float<BFloat16>(real));
    if (tensor.dtype == DType::kUInt8) append(static_cast<std::uint8_t>(random()));
    if (tensor.dtype == DType::kInt32) append(whole);
    if (tensor.dtype == DType::kInt64) append(std::int64_t{whole});
  }
  return bytes;
}

/// A node's tensors and workspace on one device.
class Buffers {
 public:
  Buffers(Device device, const NodeSpec& node, std::size_t workspace_bytes)
      : stream_(device), node_(node), workspace_bytes_(workspace_bytes) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat
    for (const TensorSpec& spec : node.inputs) {
      const Output tensor = allocate(spec);
      const Bytes values = random_values(tensor, random);
      stream_.copy(static_cast<std::byte*>(tensor.data), values.data(), values.size());
      stream_.wait();
      inputs_.push_back(as_input(tensor));
    }
    for (const TensorSpec& spec : node.outputs) outputs_.push_back(allocate(spec));
    // TensorRT promises no alignment.
    workspace_ = memory_.emplace_back(device, 1 + workspace_bytes + kGuardBytes).data() + 1;
  }

  [[nodiscard]] const test::Stream& stream() const { return stream_; }

  [[nodiscard]] bool enqueue_with(const Plugin& plugin) const {
    std::vector<const void*> inputs(inputs_.size());
    std::vector<void*> outputs(outputs_.size());
    std::ranges::transform(inputs_, inputs.begin(), &Input::data);
    std::ranges::transform(outputs_, outputs.begin(), &Output::data);
    return enqueue(plugin, node_, inputs, outputs, workspace_, stream_.handle());
  }

  void run_in_library() const {
    const Context context{.device = stream_.device(),
                          .stream = stream_.handle(),
                          .workspace = workspace_,
                          .workspace_bytes = workspace_bytes_};
    BoundNode(*test::find_node(node_.name), node_.attributes).run(inputs_, outputs_, context);
  }

  /// The outputs of `work`, which finds them and the workspace filled with `dirt`.
  std::vector<Bytes> results_of(const std::function<void()>& work, int dirt) const {
    stream_.fill(workspace_, dirt, workspace_bytes_ + kGuardBytes);
    for (const Output& output : outputs_)
      stream_.fill(static_cast<std::byte*>(output.data), dirt, output.bytes());
    work();
    EXPECT_EQ(read(workspace_ + workspace_bytes_, kGuardBytes),
              Bytes(kGuardBytes, static_cast<std::byte>(dirt)));
    std::vector<Bytes> results(outputs_.size());
    std::ranges::transform(outputs_, results.begin(),
                           [&](const Output& output) { return read(output.data, output.bytes()); });
    return results;
  }

 private:
  Output allocate(const TensorSpec& spec) {
    Output tensor{nullptr, type_of(spec.type), Shape(spec.dims.begin(), spec.dims.end())};
    tensor.data = memory_.emplace_back(stream_.device(), tensor.bytes()).data();
    return tensor;
  }

  [[nodiscard]] Bytes read(const void* source, std::size_t size) const {
    Bytes bytes(size);
    stream_.copy(bytes.data(), static_cast<const std::byte*>(source), size);
    stream_.wait();
    return bytes;
  }

  test::Stream stream_;
  std::deque<test::Memory> memory_;
  NodeSpec node_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::byte* workspace_ = nullptr;
  std::size_t workspace_bytes_;
};

TEST_P(NodeTest, OnAGpuEnqueueGivesTheLibrarysBytesAtEachShapeAndFromAGraph) {
  if (!is_available(Device::kCuda)) GTEST_SKIP() << "needs a GPU: " << why_no_cuda();
  const Profile& profile = GetParam();
  const Plugin plugin = deploy(profile);
  const std::size_t workspace = workspace_size(create(profile.largest), profile);
  const auto enqueue_count = FUNCTION_IN(library_, perceptops_tensorrt_enqueue_count);
  for (const NodeSpec& node : {profile.largest, profile.smallest, profile.largest}) {
    const Buffers buffers(Device::kCuda, node, workspace);
    const auto expected = buffers.results_of([&] { buffers.run_in_library(); }, 0x11);
    ASSERT_TRUE(change_shapes(plugin, node));
    const std::uint64_t before = enqueue_count();
    const auto call = [&] { EXPECT_TRUE(buffers.enqueue_with(plugin)) << tensorrt_.take_log(); };
    EXPECT_EQ(buffers.results_of(call, 0x7b), expected);
    EXPECT_EQ(enqueue_count(), before + 1);
    EXPECT_EQ(buffers.results_of(buffers.stream().capture(call), 0xff), expected);
  }
}

/// A small profile and a large one, in both orders.
std::vector<std::vector<Profile>> orders_of(const Profile& large) {
  const Profile small{large.smallest, large.smallest};
  return {{small, large}, {large, small}};
}

TEST_P(NodeTest, OnAGpuEachProfileRunsWithinItsOwnWorkspace) {
  if (!is_available(Device::kCuda)) GTEST_SKIP() << "needs a GPU: " << why_no_cuda();
  for (const std::vector<Profile>& profiles : orders_of(GetParam())) {
    const Plugin plugin = deploy(profiles);
    for (const Profile& running : profiles) {
      const Buffers buffers(Device::kCuda, running.largest, workspace_size(create(running.largest), running));
      const auto expected = buffers.results_of([&] { buffers.run_in_library(); }, 0x11);
      ASSERT_TRUE(change_shapes(plugin, running.largest));
      const auto call = [&] { EXPECT_TRUE(buffers.enqueue_with(plugin)) << tensorrt_.take_log(); };
      EXPECT_EQ(buffers.results_of(call, 0x7b), expected);
    }
  }
}

/// What enqueue() would tell the kernels, in an engine that stored these fields.
std::size_t claimed_workspace(const Fields& stored, const NodeSpec& node) {
  std::vector<trt::PluginField> views;
  for (const StoredField& field : stored)
    views.push_back({field.name.c_str(), field.bytes.data(), field.type, field.length});
  const trt::PluginFieldCollection fields{static_cast<std::int32_t>(views.size()), views.data()};
  std::vector<Input> inputs;
  for (const TensorSpec& spec : node.inputs)
    inputs.push_back({nullptr, type_of(spec.type), Shape(spec.dims.begin(), spec.dims.end())});
  return sure_workspace(read_stored_fields(*test::find_node(node.name), &fields), inputs);
}

TEST_P(NodeTest, ClaimsOnlyTheWorkspaceOfTheRunningProfile) {
  for (const std::vector<Profile>& profiles : orders_of(GetParam())) {
    const Fields stored = serialize(deploy(profiles));
    Fields of_another_release = stored;
    std::erase_if(of_another_release,
                  [](const StoredField& field) { return field.name == "perceptops_sized_by"; });
    for (const Profile& running : profiles) {
      const std::size_t reserved = workspace_size(create(running.largest), running);
      EXPECT_EQ(claimed_workspace(stored, running.largest), reserved);
      const std::size_t claimed = claimed_workspace(of_another_release, running.largest);
      EXPECT_LE(claimed, reserved);
      EXPECT_TRUE(claimed == reserved || &running != &profiles.back());
    }
  }
}

TEST_P(NodeTest, WithoutAGpuEnqueueFailsAndSaysWhy) {
  if (is_available(Device::kCuda)) GTEST_SKIP() << "needs a machine without a GPU";
  const Profile& profile = GetParam();
  const Plugin plugin = deploy(profile);
  const Buffers buffers(Device::kCpu, profile.largest, workspace_size(plugin, profile));
  ASSERT_TRUE(change_shapes(plugin, profile.largest));
  EXPECT_FALSE(buffers.enqueue_with(plugin));
  EXPECT_TRUE(logged_error(kBuiltWithCuda ? "" : "no CUDA kernels"));
  EXPECT_EQ(FUNCTION_IN(library_, perceptops_tensorrt_enqueue_count)(), 0U);
}

TEST_F(HostTest, EnqueueRefusesUntilItKnowsTheNumberOfInputs) {
  const NodeSpec node = profile_of("FlattenConcat_TRT").smallest;
  EXPECT_FALSE(Buffers(Device::kCpu, node, 0).enqueue_with(create(node)));
  EXPECT_TRUE(logged_error("onShapeChange"));
}

}  // namespace
}  // namespace perceptops::tensorrt
