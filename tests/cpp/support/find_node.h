#pragma once

#include <string_view>

#include "core/bound_node.h"

namespace perceptops::test {

/// Null for a name that no operator serves.
inline const ResolvedNode* find_node(std::string_view node_name) {
  for (const ResolvedNode& type : all_nodes()) {
    if (type.node->name == node_name) return &type;
  }
  return nullptr;
}

}  // namespace perceptops::test
