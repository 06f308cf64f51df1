#pragma once

#include <string_view>

#include "core/layer.h"

namespace perceptops::test {

/// Null for a name that no operator serves.
inline const LayerType* find_layer_type(std::string_view node_name) {
  for (const LayerType& type : layer_types()) {
    if (type.node->name == node_name) return &type;
  }
  return nullptr;
}

}  // namespace perceptops::test
