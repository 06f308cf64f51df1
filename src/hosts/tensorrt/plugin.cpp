#include "hosts/tensorrt/plugin.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "hosts/tensorrt/log.h"
#include "hosts/tensorrt/tensors.h"
#include "hosts/tensorrt/workspace.h"

namespace perceptops::tensorrt {
namespace {

using std::int32_t;
using trt::DynamicPluginTensorDesc;
using trt::PluginTensorDesc;

constexpr int32_t kSuccess = 0;
constexpr int32_t kFailure = -1;

std::atomic<std::uint64_t>& enqueue_counter() {
  static std::atomic<std::uint64_t> counter;
  return counter;
}

/// `data` is null while only the types and shapes are known.
template <class Pointer>
std::vector<BasicTensor<Pointer>> tensors_of(std::span<const PluginTensorDesc> descs, const Pointer* data) {
  std::vector<BasicTensor<Pointer>> tensors;
  tensors.reserve(descs.size());
  for (const PluginTensorDesc& desc : descs) {
    tensors.push_back(
        {data != nullptr ? data[tensors.size()] : nullptr, type_of(desc.type), shape_of(desc.dims)});
  }
  return tensors;
}

class Plugin final : public trt::IPluginV3,
                     public trt::IPluginV3OneCore,
                     public trt::IPluginV3OneBuild,
                     public trt::IPluginV3OneRuntime {
 public:
  Plugin(Identity identity, std::string layer_name, PluginState state, int32_t input_count)
      : identity_(std::move(identity)),
        layer_name_(std::move(layer_name)),
        state_(std::move(state)),
        input_count_(input_count) {}

  trt::IPluginCapability* getCapabilityInterface(trt::PluginCapabilityType type) noexcept override {
    switch (type) {
      case trt::PluginCapabilityType::kCORE:
        return static_cast<trt::IPluginV3OneCore*>(this);
      case trt::PluginCapabilityType::kBUILD:
        return static_cast<trt::IPluginV3OneBuild*>(this);
      case trt::PluginCapabilityType::kRUNTIME:
        return static_cast<trt::IPluginV3OneRuntime*>(this);
    }
    return nullptr;
  }

  trt::IPluginV3* clone() noexcept override {
    return attempt<trt::IPluginV3*>(nullptr, [&] {
      const std::scoped_lock lock(mutex_);
      return std::make_unique<Plugin>(identity_, layer_name_, state_, input_count_).release();
    });
  }

  [[nodiscard]] const char* getPluginName() const noexcept override { return identity_.name.c_str(); }
  [[nodiscard]] const char* getPluginVersion() const noexcept override { return identity_.version.c_str(); }
  [[nodiscard]] const char* getPluginNamespace() const noexcept override {
    return identity_.plugin_namespace.c_str();
  }
  const char* getMetadataString() noexcept override { return "perceptops " PERCEPTOPS_VERSION; }

  // The build phase.

  [[nodiscard]] int32_t getNbOutputs() const noexcept override {
    return static_cast<int32_t>(node().output_count());
  }

  /// A weakly typed builder passes the network's types here, and converts them later to ones that
  /// supportsFormatCombination() accepts.
  int32_t getOutputDataTypes(trt::DataType* outputs, int32_t output_count, const trt::DataType* inputs,
                             int32_t input_count) const noexcept override {
    return attempt(kFailure, [&] {
      std::vector<DType> types;
      for (const trt::DataType type : array_of("inputs", inputs, input_count)) types.push_back(type_of(type));
      std::ranges::transform(node().declared_output_types(types), outputs_of(outputs, output_count).begin(),
                             tensorrt_type);
      return kSuccess;
    });
  }

  int32_t getOutputShapes(const trt::DimsExprs* inputs, int32_t input_count,
                          const trt::DimsExprs* /*shape_inputs*/, int32_t shape_input_count,
                          trt::DimsExprs* outputs, int32_t output_count,
                          trt::IExprBuilder& builder) noexcept override {
    return attempt(kFailure, [&] {
      if (shape_input_count != 0) reject("shape inputs", "none", shape_input_count);
      Expressions expressions(builder);
      std::vector<std::optional<SymbolicShape>> shapes;
      for (const auto& dims : array_of("inputs", inputs, input_count))
        shapes.emplace_back(expressions.read(dims));
      std::ranges::transform(node().output_shapes(shapes), outputs_of(outputs, output_count).begin(),
                             [&](const SymbolicShape& shape) { return expressions.write(shape); });
      return kSuccess;
    });
  }

  /// Reads no tensor past `position`: TensorRT has not filled those in.
  bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors,
                                 int32_t input_count, int32_t output_count) noexcept override {
    return attempt(false, [&] {
      if (position < 0 || input_count < 0 || position - input_count >= std::min(output_count, getNbOutputs()))
        return false;
      const auto known = array_of("tensors", tensors, position + 1);
      std::vector<DType> types;
      for (const auto& input : known.first(std::min(known.size(), static_cast<std::size_t>(input_count)))) {
        types.push_back(find_type(input.desc.type));
      }
      const PluginTensorDesc& asked = known.back().desc;
      if (asked.format != trt::TensorFormat::kLINEAR || !node().accepts_prefix(types)) return false;
      return position < input_count ||
             find_type(asked.type) ==
                 node().output_types(types)[static_cast<std::size_t>(position - input_count)];
    });
  }

  int32_t configurePlugin(const DynamicPluginTensorDesc* inputs, int32_t input_count,
                          const DynamicPluginTensorDesc* outputs, int32_t output_count) noexcept override {
    return attempt(kFailure, [&] {
      outputs_of(outputs, output_count);
      Reservation reservation = reserve(inputs, input_count);
      const std::scoped_lock lock(mutex_);
      state_.reservation = std::move(reservation);
      input_count_ = input_count;
      stored_is_stale_ = true;
      return kSuccess;
    });
  }

  std::size_t getWorkspaceSize(const DynamicPluginTensorDesc* inputs, int32_t input_count,
                               const DynamicPluginTensorDesc* /*outputs*/,
                               int32_t /*output_count*/) const noexcept override {
    return attempt(std::size_t{0}, [&] { return reserve(inputs, input_count).bytes; });
  }

  const trt::PluginFieldCollection* getFieldsToSerialize() noexcept override {
    return attempt<const trt::PluginFieldCollection*>(nullptr, [&] {
      const std::scoped_lock lock(mutex_);
      if (stored_is_stale_) write_stored_fields(state_, stored_.emplace_back());
      stored_is_stale_ = false;
      return stored_.back().collection();
    });
  }

  // Run time.

  trt::IPluginV3* attachToContext(trt::IPluginResourceContext* /*context*/) noexcept override {
    return clone();
  }

  int32_t onShapeChange(const PluginTensorDesc* inputs, int32_t input_count, const PluginTensorDesc* outputs,
                        int32_t output_count) noexcept override {
    return attempt(kFailure, [&] {
      outputs_of(outputs, output_count);
      static_cast<void>(
          node().describe_outputs(tensors_of<const void*>(array_of("inputs", inputs, input_count), nullptr)));
      input_count_ = input_count;
      return kSuccess;
    });
  }

  int32_t enqueue(const PluginTensorDesc* input_descs, const PluginTensorDesc* output_descs,
                  const void* const* inputs, void* const* outputs, void* workspace,
                  cudaStream_t stream) noexcept override {
    return attempt(kFailure, [&] {
      if (input_count_ == 0) reject("enqueue", "a call of onShapeChange first", "none");
      const std::vector<Input> tensors = tensors_of(array_of("inputs", input_descs, input_count_), inputs);
      const Context context{.device = Device::kCuda,
                            .stream = stream,
                            .workspace = workspace,
                            .workspace_bytes = reserved_bytes(tensors)};
      node().run(tensors, tensors_of(outputs_of(output_descs, getNbOutputs()), outputs), context);
      enqueue_counter().fetch_add(1, std::memory_order_relaxed);
      return kSuccess;
    });
  }

 private:
  [[nodiscard]] const BoundNode& node() const { return state_.node; }

  template <class Result, class Body>
  Result attempt(Result failure, const Body& body) const noexcept {
    return guarded(layer_name_, failure, [&] { return on_behalf_of(identity_.name, body); });
  }

  template <class Item>
  std::span<Item> outputs_of(Item* outputs, int32_t count) const {
    if (count != getNbOutputs()) reject("outputs", text(getNbOutputs(), " tensors"), count);
    return array_of("outputs", outputs, count);
  }

  std::size_t reserved_bytes(std::span<const Input> inputs) {
    const std::scoped_lock lock(mutex_);
    return sure_workspace(state_, inputs);
  }

  /// The workspace for a profile's largest shapes, which does for all of its others. Each is only a bound on
  /// its own tensor.
  Reservation reserve(const DynamicPluginTensorDesc* inputs, int32_t input_count) const {
    Reservation reservation;
    for (const DynamicPluginTensorDesc& input : array_of("inputs", inputs, input_count)) {
      reservation.inputs.push_back({nullptr, type_of(input.desc.type), shape_of(input.max)});
    }
    try {
      reservation.bytes = node().workspace_up_to(reservation.inputs, Device::kCuda).preferred;
    } catch (const ArgumentError& error) {
      throw ArgumentError("", error.argument(), error.complaint() + " (at the profile's largest shapes)");
    }
    return reservation;
  }

  Identity identity_;
  std::string layer_name_;
  PluginState state_;

  /// enqueue() is not told how many inputs it has. Zero until another call has said.
  std::atomic<int32_t> input_count_;

  /// Guards the reservation and the stored fields. Fields that were handed out live as long as the plugin.
  std::mutex mutex_;
  std::deque<FieldList> stored_;
  bool stored_is_stale_ = true;
};

}  // namespace

std::unique_ptr<trt::IPluginV3> make_plugin(Identity identity, std::string layer_name, PluginState state) {
  const auto input_count = static_cast<int32_t>(state.reservation ? state.reservation->inputs.size() : 0);
  return std::make_unique<Plugin>(std::move(identity), std::move(layer_name), std::move(state), input_count);
}

std::uint64_t enqueue_count() { return enqueue_counter().load(std::memory_order_relaxed); }

}  // namespace perceptops::tensorrt
