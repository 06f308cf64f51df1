#pragma once

#include "core/bound_node.h"
#include "hosts/onnxruntime/api.h"

namespace perceptops::onnxruntime {

/// The node with its attributes. An attribute may be an integer, a float, or a list or tensor of either.
BoundNode bind_node(const ResolvedNode& type, const OrtKernelInfo* node);

/// The same during shape inference, where the runtime has other calls, and shows no tensor attributes.
BoundNode bind_node(const ResolvedNode& type, const OrtShapeInferContext* node);

}  // namespace perceptops::onnxruntime
