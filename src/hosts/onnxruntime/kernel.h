#pragma once

#include "core/bound_node.h"
#include "hosts/onnxruntime/api.h"

namespace perceptops::onnxruntime {

/// One node of a session. It is immutable, so any number of threads may run the session at once.
class Kernel {
 public:
  Kernel(const ResolvedNode& type, Device device, const OrtKernelInfo* node);

  void compute(OrtKernelContext* call) const;

 private:
  BoundNode node_;
  Device device_;
  Owned<OrtAllocator> allocator_;  ///< The provider's, for the workspace.
};

}  // namespace perceptops::onnxruntime
