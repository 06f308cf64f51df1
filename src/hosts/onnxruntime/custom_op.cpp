#include "hosts/onnxruntime/custom_op.h"

#include <algorithm>
#include <utility>

#include "hosts/onnxruntime/kernel.h"
#include "hosts/onnxruntime/shape_inference.h"

namespace perceptops::onnxruntime {
namespace {

const CustomOp& self(const OrtCustomOp* op) { return *static_cast<const CustomOp*>(op); }

const Signature& signature_of(const OrtCustomOp* op) { return self(op).type->signature; }

OrtCustomOpInputOutputCharacteristic characteristic_of(const Port& port) {
  if (port.presence == Presence::kRepeated) return INPUT_OUTPUT_VARIADIC;
  return port.presence == Presence::kOptional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

}  // namespace

CustomOp::CustomOp(const ResolvedNode& resolved, std::vector<DType> types, Device provider,
                   bool infers_shapes)
    : OrtCustomOp{},
      type(&resolved),
      name(resolved.node->name),
      input_types(std::move(types)),
      device(provider) {
  version = kApiVersion;
  GetName = [](const OrtCustomOp* op) { return self(op).name.c_str(); };
  GetExecutionProviderType = [](const OrtCustomOp* op) -> const char* {
    return self(op).device == Device::kCuda ? "CUDAExecutionProvider" : "CPUExecutionProvider";
  };

  GetInputTypeCount = [](const OrtCustomOp* op) { return self(op).input_types.size(); };
  GetInputType = [](const OrtCustomOp* op, std::size_t i) { return onnx_type_of(self(op).input_types[i]); };
  GetInputCharacteristic = [](const OrtCustomOp* op, std::size_t i) {
    return characteristic_of(signature_of(op).inputs[i]);
  };
  GetInputMemoryType = [](const OrtCustomOp*, std::size_t) { return OrtMemTypeDefault; };
  GetOutputTypeCount = [](const OrtCustomOp* op) { return signature_of(op).outputs.size(); };
  GetOutputType = [](const OrtCustomOp* op, std::size_t i) {
    return onnx_type_of(signature_of(op).output_type(i, self(op).input_types));
  };
  GetOutputCharacteristic = [](const OrtCustomOp* op, std::size_t i) {
    return characteristic_of(signature_of(op).outputs[i]);
  };
  GetVariadicInputMinArity = GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
  GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 1; };

  CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi*, const OrtKernelInfo* node, void** kernel) {
    return guarded(
        [&] { *kernel = std::make_unique<Kernel>(*self(op).type, self(op).device, node).release(); });
  };
  KernelComputeV2 = [](void* kernel, OrtKernelContext* call) {
    return guarded([&] { static_cast<const Kernel*>(kernel)->compute(call); });
  };
  KernelDestroy = [](void* kernel) { const std::unique_ptr<Kernel> owned(static_cast<Kernel*>(kernel)); };
  if (infers_shapes) {
    InferOutputShapeFn = [](const OrtCustomOp* op, OrtShapeInferContext* node) {
      return guarded([&] { infer_shapes(*self(op).type, node); });
    };
  }
}

std::vector<std::vector<DType>> overloads_of(const Signature& signature) {
  std::vector<std::vector<DType>> overloads{std::vector<DType>(signature.inputs.size(), DType::kNone)};
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    if (std::ranges::count(signature.outputs, static_cast<int>(i), &Port::like) == 0) continue;
    std::vector<std::vector<DType>> more;
    for (const auto& overload : overloads) {
      for (const DType type : signature.possible_types(i)) more.emplace_back(overload)[i] = type;
    }
    overloads = std::move(more);
  }
  return overloads;
}

}  // namespace perceptops::onnxruntime
