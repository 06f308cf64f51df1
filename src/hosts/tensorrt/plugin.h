#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "hosts/tensorrt/abi.h"
#include "hosts/tensorrt/fields.h"

namespace perceptops::tensorrt {

/// What a registry finds a creator by.
struct Identity {
  std::string name;
  std::string version;
  std::string plugin_namespace;

  bool operator==(const Identity&) const = default;
};

/// One layer of a network or an engine, for any operator.
std::unique_ptr<trt::IPluginV3> make_plugin(Identity identity, std::string layer_name, PluginState state);

/// How many times any plugin has been enqueued with success.
std::uint64_t enqueue_count();

}  // namespace perceptops::tensorrt
