#pragma once

#include <array>

namespace perceptops::onnxruntime {

/// Where exporters put plugin nodes. TensorRT ignores a node's domain, so every node is served in each.
///
/// Some use com.microsoft, which a session has to ask for. With any operator registered there, the runtime
/// takes a model that does not import that domain to want version 1000 of it, no longer finds the operators
/// that its own optimizers put in, and so cannot load even a convolution followed by a ReLU.
inline constexpr std::array kDomains{"",       "TRT",      "trt",    "trt.plugins",
                                     "nvidia", "mmdeploy", "Paddle", "perceptops"};

}  // namespace perceptops::onnxruntime
