#pragma once

#include <vector>

#include "core/bound_node.h"
#include "hosts/onnxruntime/api.h"

namespace perceptops::onnxruntime {

/// The runtime finds a node's output types by its overload, so there is one for each choice of the inputs'
/// types that outputs follow, and for each type that an attribute can choose. Other inputs are declared with
/// any type, which keeps the overloads few and leaves it to the node to say what is wrong.
struct Overload {
  std::vector<DType> inputs;  ///< kNone for any type.
  std::vector<DType> outputs;
};

/// One overload of a node for one provider.
struct CustomOp : OrtCustomOp {
  CustomOp(const ResolvedNode& resolved, Overload overload, Device provider, bool infers_shapes);

  const ResolvedNode* type;
  std::string name;
  Overload types;
  Device device;
};

std::vector<Overload> overloads_of(const Signature& signature);

}  // namespace perceptops::onnxruntime
