#include "hosts/onnxruntime/kernel.h"

#include <new>

#include "cpu/default_pool.h"
#include "hosts/onnxruntime/attributes.h"

namespace perceptops::onnxruntime {
namespace {

class SessionThreads final : public ThreadPool {
 public:
  explicit SessionThreads(const OrtKernelContext* call) : call_(call) {}

  /// The runtime does not tell how many threads a session has. Asking the default pool starts none of its
  /// own.
  [[nodiscard]] int concurrency() const override { return cpu::default_pool().concurrency(); }

  void parallel_for(std::size_t count, Task task, void* state) override {
    check(api().KernelContext_ParallelFor(call_, task, count, 0, state));
  }

 private:
  const OrtKernelContext* call_;
};

struct Free {
  OrtAllocator* allocator;
  void operator()(void* memory) const { allocator->Free(allocator, memory); }
};

std::unique_ptr<void, Free> allocate(OrtAllocator* allocator, Device device, const OrtKernelContext* call,
                                     std::size_t bytes) {
  if (bytes == 0) return {nullptr, Free{allocator}};
  // A scratch buffer is tied to the call's stream, so it may be freed while kernels are still queued. A CPU
  // call has no stream, and older runtimes crash if it asks for one.
  void* memory = device == Device::kCuda ? result_of<void*>(api().KernelContext_GetScratchBuffer, call,
                                                            allocator->Info(allocator), bytes)
                                         : allocator->Alloc(allocator, bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return {memory, Free{allocator}};
}

/// The runtime says which node failed when it runs one, but not when it loads one.
BoundNode load_node(const ResolvedNode& type, const OrtKernelInfo* node) {
  try {
    BoundNode bound = bind_node(type, node);
    // The runtime counts the outputs itself, unless an attribute decides their number.
    const auto count = result_of<std::size_t>(api().KernelInfo_GetOutputCount, node);
    if (count != bound.output_count()) {
      on_behalf_of(type.node->name, [&] {
        reject("outputs", text(bound.output_count(), " tensors, by ", type.node->last_output_flag), count);
      });
    }
    return bound;
  } catch (const InvalidArgument& error) {
    const auto name = read_string(
        [&](char* out, std::size_t* size) { return api().KernelInfo_GetNodeName(node, out, size); });
    throw InvalidArgument(text("node '", name.value_or(""), "': ", error.what()));
  }
}

[[noreturn]] void reject_type(const Signature& signature, std::size_t position,
                              ONNXTensorElementDataType given) {
  std::string allowed;
  for (const DType type : signature.possible_types(position)) {
    allowed += text(allowed.empty() ? "" : " or ", name_of(type));
  }
  reject(signature.input_at(position).name, allowed, onnx_type_name(given));
}

Input input_at(const OrtKernelContext* call, const Signature& signature, std::size_t position) {
  const auto* tensor = result_of<const OrtValue*>(api().KernelContext_GetInput, call, position);
  if (tensor == nullptr) return {};
  const auto info = type_and_shape_of(tensor);
  const ONNXTensorElementDataType type = element_type_of(info.get());
  if (dtype_of(type) == DType::kNone) reject_type(signature, position, type);
  const std::vector<std::int64_t> extents = extents_of(info.get());
  if (extents.size() > kMaxRank) {
    reject(signature.input_at(position).name, text("at most ", kMaxRank, " dimensions"), extents.size());
  }
  return {data_of(tensor), dtype_of(type), Shape(extents.begin(), extents.end())};
}

void* allocate_output(OrtKernelContext* call, const Port& port, std::size_t position, const Output& output) {
  const auto* tensor =
      result_of<OrtValue*>(api().KernelContext_GetOutput, call, position, output.shape.begin(),
                           static_cast<std::size_t>(output.shape.rank()));
  if (tensor == nullptr) return nullptr;
  if (!port.chosen_by.empty()) {
    // Where the runtime could infer no shapes, it has taken the first overload's type.
    const DType given = dtype_of(element_type_of(type_and_shape_of(tensor).get()));
    if (given != output.dtype)
      reject(port.chosen_by, text("the type that the model gives ", port.name, ", ", name_of(given)),
             name_of(output.dtype));
  }
  return data_of(tensor);
}

}  // namespace

Kernel::Kernel(const ResolvedNode& type, Device device, const OrtKernelInfo* node)
    : node_(load_node(type, node)),
      device_(device),
      allocator_(result_of<OrtAllocator*>(api().KernelInfoGetAllocator, node, OrtMemTypeDefault)) {}

void Kernel::compute(OrtKernelContext* call) const {
  const ResolvedNode& type = node_.type();
  std::vector<Input> inputs(result_of<std::size_t>(api().KernelContext_GetInputCount, call));
  on_behalf_of(type.node->name, [&] {
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = input_at(call, type.signature, i);
  });

  std::vector<Output> outputs = node_.describe_outputs(inputs);
  const std::size_t workspace_bytes = node_.workspace_size(inputs, device_);
  on_behalf_of(type.node->name, [&] {
    for (std::size_t i = 0; i < outputs.size(); ++i)
      outputs[i].data = allocate_output(call, type.signature.outputs[i], i, outputs[i]);
  });
  const auto workspace = allocate(allocator_.get(), device_, call, workspace_bytes);

  SessionThreads threads(call);
  Context context{.device = device_,
                  .workspace = workspace.get(),
                  .workspace_bytes = workspace_bytes,
                  .threads = &threads};
  if (device_ == Device::kCuda)
    context.stream = result_of<void*>(api().KernelContext_GetGPUComputeStream, call);
  node_.run(inputs, outputs, context);
}

}  // namespace perceptops::onnxruntime
