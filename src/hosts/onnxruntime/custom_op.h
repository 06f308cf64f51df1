#pragma once

#include <vector>

#include "core/bound_node.h"
#include "hosts/onnxruntime/api.h"

namespace perceptops::onnxruntime {

/// One overload of a node for one provider. The runtime finds a node's output types by its overload, so there
/// is one for each choice of the inputs' types that outputs follow. Other inputs are declared with any type,
/// which keeps the overloads few and leaves it to the node to say what is wrong.
struct CustomOp : OrtCustomOp {
  CustomOp(const ResolvedNode& resolved, std::vector<DType> types, Device provider, bool infers_shapes);

  const ResolvedNode* type;
  std::string name;
  std::vector<DType> input_types;  ///< kNone for any type.
  Device device;
};

std::vector<std::vector<DType>> overloads_of(const Signature& signature);

}  // namespace perceptops::onnxruntime
