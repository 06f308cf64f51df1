#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "core/attributes.h"
#include "hosts/tensorrt/abi.h"

namespace perceptops::tensorrt {

struct TensorSpec {
  trt::DataType type;
  std::vector<std::int64_t> dims;

  bool operator==(const TensorSpec&) const = default;
};

/// A node of a model, with its outputs.
struct NodeSpec {
  std::string name;
  Attributes attributes;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
};

/// A node at both ends of an optimization profile. Extents that differ are dynamic.
struct Profile {
  NodeSpec smallest;
  NodeSpec largest;

  friend std::ostream& operator<<(std::ostream& out, const Profile& profile) {
    return out << profile.largest.name;
  }
};

/// One for each node name.
std::vector<Profile> profiles();
Profile profile_of(std::string_view name);

}  // namespace perceptops::tensorrt
