#pragma once

#include <string_view>
#include <vector>

#include "core/attributes.h"
#include "core/signature.h"

namespace perceptops {

struct NodeAttribute {
  std::string_view name;   ///< As models spell it.
  std::string_view field;  ///< The operator's attribute.
  Presence presence = Presence::kRequired;
};

struct NodeInput {
  std::string_view port;  ///< The operator's input.
  Presence presence = Presence::kRequired;
};

/// An operator under a name that models use. Names, spellings and defaults are stored in users' files and
/// engines: add to them, and never change one.
struct Node {
  std::string_view name;
  std::vector<std::string_view> versions{"1"};
  std::vector<NodeInput> inputs{};
  std::size_t output_count = 1;  ///< The node has the operator's first so many.
  std::vector<NodeAttribute> attributes{};
  Attributes presets{};  ///< By field: where the node's defaults are not the operator's.

  /// An optional attribute that states the first input's type, in TensorRT's numbering.
  std::string_view type_attribute{};

  /// A flag, spelled as its field. The node's last output is there only where it is set.
  std::string_view last_output_flag{};
};

}  // namespace perceptops
