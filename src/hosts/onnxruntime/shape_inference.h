#pragma once

#include "core/bound_node.h"
#include "hosts/onnxruntime/api.h"

namespace perceptops::onnxruntime {

/// Gives the runtime a node's output types and shapes. For a node that is invalid, or whose inputs have an
/// unknown rank, it gives nothing: the kernel checks the real tensors, and reports what is wrong.
void infer_shapes(const ResolvedNode& type, const OrtShapeInferContext* node);

}  // namespace perceptops::onnxruntime
