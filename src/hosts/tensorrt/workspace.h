#pragma once

#include <algorithm>

#include "hosts/tensorrt/fields.h"

namespace perceptops::tensorrt {

/// The bytes that are sure to lie behind enqueue()'s workspace pointer, which TensorRT passes without a size.
///
/// TensorRT sets aside what the building release asked for the running profile's largest shapes. The stored
/// reservation may be another profile's, so it proves something only for inputs that are at least as large.
inline std::size_t sure_workspace(const PluginState& state, std::span<const Input> inputs) {
  const WorkspaceSizes sizes = state.node.workspace_up_to(inputs, Device::kCuda);
  if (!state.reservation) return sizes.minimum;
  if (state.reservation->by_this_release) return sizes.preferred;
  const auto covers = [](const Input& given, const Input& reserved) {
    return given.dtype == reserved.dtype &&
           std::ranges::equal(given.shape, reserved.shape, std::greater_equal());
  };
  const bool proves = std::ranges::equal(inputs, state.reservation->inputs, covers);
  return std::max(sizes.minimum, proves ? state.reservation->bytes : 0);
}

}  // namespace perceptops::tensorrt
