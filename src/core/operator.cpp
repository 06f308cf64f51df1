#include "core/operator.h"

#include <algorithm>
#include <cstdint>
#include <functional>

#include "core/devices.h"
#include "core/limits.h"
#include "core/strides.h"

namespace perceptops {
namespace {

/// The tensors, with absent ones added up to `count`. Kernels know an absent one by its null pointer.
template <class Tensor>
std::vector<Tensor> padded(std::span<const Tensor> tensors, std::size_t count) {
  std::vector<Tensor> all(std::max(count, tensors.size()));
  std::ranges::replace_copy_if(tensors, all.begin(), std::not_fn(&Tensor::present), Tensor{});
  return all;
}

/// Unknown extents count as one, so the check holds for what is known.
void check_limits(std::string_view name, const SymbolicShape& shape) {
  Shape known;
  for (const Dim& dim : shape) known.push_back(dim.known() ? dim.number() : 1);
  if (!within_limits(known)) reject(name, kShapeLimits, list_text(shape));
}

template <class Tensor>
bool is_empty(const Tensor& tensor) {
  return !tensor.present() || std::ranges::count(tensor.shape, 0) > 0;
}

template <class Tensor>
void check_pointer(std::string_view name, const Tensor& tensor) {
  if (is_empty(tensor)) return;
  if (tensor.data == nullptr) reject(name, "a pointer to its data", "null");
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.dtype) != 0) {
    reject(name, text("data aligned to ", size_of(tensor.dtype), " bytes"), tensor.data);
  }
}

template <class Tensor>
void check_strides(const Port& port, const Tensor& tensor) {
  if (!tensor.present() || tensor.strides.rank() == 0) return;
  if (!port.strided && !is_dense(tensor.shape, tensor.strides)) {
    reject(port.name, "dense, row-major memory", text("strides ", list_text(tensor.strides)));
  }
  if (port.strided && !are_valid_strides(tensor.shape, tensor.strides)) {
    reject(port.name, "a stride for each axis, none negative, and no element past 2^40",
           list_text(tensor.strides));
  }
}

std::string tensor_text(const Output& tensor) {
  return tensor.present() ? text(name_of(tensor.dtype), " ", list_text(tensor.shape)) : "no tensor";
}

void check_outputs(std::span<const Port> ports, std::span<const Output> expected,
                   std::span<const Output> given) {
  if (given.size() > ports.size())
    reject("outputs", text("at most ", ports.size(), " tensors"), given.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Output output = i < given.size() ? given[i] : Output{};
    if (!output.present() && ports[i].presence == Presence::kOptional) continue;
    if (output.dtype != expected[i].dtype || output.shape != expected[i].shape) {
      reject(text("output ", ports[i].name), tensor_text(expected[i]), tensor_text(output));
    }
    check_strides(ports[i], output);
  }
}

void check_workspace(const Context& context, std::size_t needed) {
  const std::size_t given = context.workspace == nullptr ? 0 : context.workspace_bytes;
  if (given < needed) reject("workspace", text("at least ", needed, " bytes"), given);
}

/// Kernels choose by the bytes that they get, and a null workspace has none.
Call with_real_workspace(Call call) {
  if (call.context.workspace == nullptr) call.context.workspace_bytes = 0;
  return call;
}

void check_device_and_inputs(const Signature& signature, std::span<const Input> inputs, Device device) {
  if (device == Device::kCuda && !kBuiltWithCuda) {
    reject("device", "the CPU, as this build of perceptops has no CUDA kernels", "CUDA");
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) check_pointer(signature.input_at(i).name, inputs[i]);
}

}  // namespace

DType BoundOperator::chosen_type(const Port& port) const {
  return port.types[static_cast<std::size_t>(attributes().find(port.chosen_by)->second.front())];
}

std::vector<DType> BoundOperator::output_types(std::span<const DType> inputs) const {
  const Signature& signature = op().signature;
  on_behalf_of(op().name, [&] { signature.check_inputs(inputs); });
  std::vector<DType> types(signature.outputs.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    const Port& port = signature.outputs[i];
    types[i] = port.chosen_by.empty() ? signature.output_type(i, inputs) : chosen_type(port);
  }
  return types;
}

std::vector<SymbolicShape> BoundOperator::output_shapes(InputShapes inputs) const {
  return on_behalf_of(op().name, [&] {
    const Signature& signature = op().signature;
    std::vector<Argument> arguments(std::max(inputs.size(), signature.inputs.size()));
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Port& port = signature.input_at(i);
      Argument& argument = arguments[i];
      argument.name = port.name;
      if (i < inputs.size()) {
        argument.present = inputs[i].has_value();
        argument.shape = inputs[i].value_or(SymbolicShape{});
      }
      if (!argument.present && port.presence != Presence::kOptional) reject(port.name, "a tensor", "none");
      check_limits(port.name, argument.shape);
    }
    std::vector<SymbolicShape> shapes = shape_rule(arguments);
    for (std::size_t i = 0; i < shapes.size(); ++i) check_limits(signature.outputs[i].name, shapes[i]);
    return shapes;
  });
}

std::vector<Output> BoundOperator::describe(std::span<const Input> inputs,
                                            Dim (*dim_of)(std::int64_t)) const {
  std::vector<DType> input_types(inputs.size());
  std::vector<std::optional<SymbolicShape>> input_shapes(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    input_types[i] = inputs[i].dtype;
    if (!inputs[i].present()) continue;
    SymbolicShape& shape = input_shapes[i].emplace();
    for (const std::int64_t extent : inputs[i].shape) shape.push_back(dim_of(extent));
  }
  const std::vector<DType> types = output_types(input_types);
  const std::vector<SymbolicShape> shapes = output_shapes(input_shapes);
  on_behalf_of(op().name, [&] {
    for (std::size_t i = 0; i < inputs.size(); ++i) check_strides(op().signature.input_at(i), inputs[i]);
  });
  std::vector<Output> outputs(types.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].dtype = types[i];
    for (const Dim& dim : shapes[i]) outputs[i].shape.push_back(dim.number());
  }
  return outputs;
}

std::vector<Output> BoundOperator::describe_outputs(std::span<const Input> inputs) const {
  return describe(inputs, [](std::int64_t extent) { return Dim(extent); });
}

Plan BoundOperator::plan(std::span<const Input> inputs, Device device) const {
  // Braces run in order, so the inputs are checked before a kernel sizes its workspace.
  return {describe_outputs(inputs), size_workspace(padded(inputs, op().signature.inputs.size()), device)};
}

WorkspaceSizes BoundOperator::workspace_up_to(std::span<const Input> bounds, Device device) const {
  static_cast<void>(describe(bounds, Dim::at_most));
  return size_workspace(padded(bounds, op().signature.inputs.size()), device);
}

std::size_t BoundOperator::workspace_size(std::span<const Input> inputs, Device device) const {
  return plan(inputs, device).workspace.preferred;
}

void BoundOperator::run(std::span<const Input> inputs, std::span<const Output> outputs,
                        const Call& call) const {
  const Plan expected = plan(inputs, call.context.device);
  on_behalf_of(op().name, [&] {
    if (op().counted) reject("outputs", "a call of run_allocating, as their sizes depend on the data", "run");
    check_outputs(op().signature.outputs, expected.outputs, outputs);
    if (!std::ranges::all_of(outputs, is_empty<Output>))
      check_workspace(call.context, expected.workspace.minimum);
  });
  run_planned(inputs, outputs, with_real_workspace(call));
}

std::vector<Output> BoundOperator::count(std::span<const Input> inputs, const Call& call) const {
  Plan expected = plan(inputs, call.context.device);
  const Signature& signature = op().signature;
  on_behalf_of(op().name, [&] {
    check_device_and_inputs(signature, inputs, call.context.device);
    check_workspace(call.context, expected.workspace.minimum);
    const std::int64_t total =
        launch_count(padded(inputs, signature.inputs.size()), with_real_workspace(call));
    for (std::size_t i = 0; i < expected.outputs.size(); ++i) {
      Shape& shape = expected.outputs[i].shape;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] == kCountedExtent) shape[axis] = total;
      }
      if (!within_limits(shape)) reject(signature.outputs[i].name, kShapeLimits, list_text(shape));
    }
  });
  return expected.outputs;
}

std::vector<Output> BoundOperator::run_allocating(std::span<const Input> inputs, const Allocate& allocate,
                                                  const Call& call) const {
  std::vector<Output> outputs = op().counted ? count(inputs, call) : describe_outputs(inputs);
  for (Output& output : outputs) {
    if (!is_empty(output)) output.data = allocate(output.bytes());
  }
  if (op().counted) {
    run_planned(inputs, outputs, with_real_workspace(call));
  } else {
    run(inputs, outputs, call);
  }
  return outputs;
}

void BoundOperator::run_planned(std::span<const Input> inputs, std::span<const Output> outputs,
                                const Call& call) const {
  const Signature& signature = op().signature;
  on_behalf_of(op().name, [&] {
    check_device_and_inputs(signature, inputs, call.context.device);
    for (std::size_t i = 0; i < outputs.size(); ++i) check_pointer(signature.outputs[i].name, outputs[i]);
    if (std::ranges::all_of(outputs, is_empty<Output>)) return;
    launch(padded(inputs, signature.inputs.size()), padded(outputs, signature.outputs.size()), call);
  });
}

}  // namespace perceptops
