#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "perceptops/context.h"
#include "support/array.h"

namespace perceptops::test {

/// Zeroed host memory for a call's tensors and workspace. `Callee` is a BoundOperator or a BoundNode.
struct OwnedCall {
  template <class Callee>
  OwnedCall(const Callee& callee, std::span<const Input> described)
      : inputs(described.begin(), described.end()), outputs(callee.describe_outputs(described)) {
    for (Input& input : inputs) input.data = memory.emplace_back(input.bytes()).data();
    for (Output& output : outputs) {
      if (std::ranges::count(output.shape, kCountedExtent) > 0) continue;
      output.data = memory.emplace_back(output.bytes()).data();
    }
    context.workspace_bytes = callee.workspace_size(inputs, Device::kCpu);
    context.workspace = memory.emplace_back(context.workspace_bytes).data();
  }
  OwnedCall(const OwnedCall&) = delete;
  OwnedCall& operator=(const OwnedCall&) = delete;

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  Context context;
  std::vector<Bytes> memory;  ///< The inputs', the outputs', then the workspace.
};

}  // namespace perceptops::test
