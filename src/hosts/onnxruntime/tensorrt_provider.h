#pragma once

#include "hosts/onnxruntime/api.h"

namespace perceptops::onnxruntime {

inline constexpr const char* kTensorRtProvidersDomain = "trt.plugins";

/// A session fails if its options hold a domain twice. The provider checks before it adds its own, and so
/// must we.
bool tensorrt_provider_holds_its_domain(const OrtSessionOptions* options);

}  // namespace perceptops::onnxruntime
