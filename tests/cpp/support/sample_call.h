#pragma once

#include <functional>
#include <vector>

#include "core/bound_node.h"
#include "support/array.h"

namespace perceptops::test {

/// A valid call without its data, for tests that then bend one part of it.
struct SampleCall {
  Attributes attributes;
  std::vector<Input> inputs;
};

/// Gives each free extent in turn.
using Extents = std::function<Index()>;

inline Index four() { return 4; }

/// With the optional inputs that go together, and the first type that each takes.
SampleCall sample_call(const Operator& op, const Extents& extent = four);

/// The same in a node's spelling and order, with every attribute that it lists.
SampleCall sample_call(const ResolvedNode& type, const Extents& extent = four);

}  // namespace perceptops::test
