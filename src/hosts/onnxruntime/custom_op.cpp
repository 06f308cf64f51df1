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

CustomOp::CustomOp(const ResolvedNode& resolved, Overload overload, Device provider, bool infers_shapes)
    : OrtCustomOp{},
      type(&resolved),
      name(resolved.node->name),
      types(std::move(overload)),
      device(provider) {
  version = kApiVersion;
  GetName = [](const OrtCustomOp* op) { return self(op).name.c_str(); };
  GetExecutionProviderType = [](const OrtCustomOp* op) -> const char* {
    return self(op).device == Device::kCuda ? "CUDAExecutionProvider" : "CPUExecutionProvider";
  };

  GetInputTypeCount = [](const OrtCustomOp* op) { return self(op).types.inputs.size(); };
  GetInputType = [](const OrtCustomOp* op, std::size_t i) { return onnx_type_of(self(op).types.inputs[i]); };
  GetInputCharacteristic = [](const OrtCustomOp* op, std::size_t i) {
    return characteristic_of(signature_of(op).inputs[i]);
  };
  GetInputMemoryType = [](const OrtCustomOp*, std::size_t) { return OrtMemTypeDefault; };
  GetOutputTypeCount = [](const OrtCustomOp* op) { return signature_of(op).outputs.size(); };
  GetOutputType = [](const OrtCustomOp* op, std::size_t i) {
    return onnx_type_of(self(op).types.outputs[i]);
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

std::vector<Overload> overloads_of(const Signature& signature) {
  std::vector<Overload> overloads{{std::vector(signature.inputs.size(), DType::kNone),
                                   std::vector(signature.outputs.size(), DType::kNone)}};
  const auto vary = [&](std::vector<DType> Overload::* side, std::size_t i,
                        const std::vector<DType>& choices) {
    std::vector<Overload> more;
    for (const Overload& overload : overloads) {
      for (const DType type : choices) (more.emplace_back(overload).*side)[i] = type;
    }
    overloads = std::move(more);
  };
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const bool followed = std::ranges::count(signature.outputs, static_cast<int>(i), &Port::like) > 0;
    if (followed) vary(&Overload::inputs, i, signature.possible_types(i));
  }
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    for (Overload& overload : overloads) overload.outputs[i] = signature.output_type(i, overload.inputs);
    if (!signature.outputs[i].chosen_by.empty()) vary(&Overload::outputs, i, signature.outputs[i].types);
  }
  return overloads;
}

}  // namespace perceptops::onnxruntime
