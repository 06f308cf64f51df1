#pragma once

#include <vector>

#include "core/attributes.h"
#include "support/array.h"
#include "support/expected.h"

// The operators, written as plainly as the manual states them. They share no code with the kernels.
namespace perceptops::test {

using Reference = std::vector<Expected> (*)(const Attributes&, const std::vector<Array>&);

namespace reference {

inline double number(const Attributes& attributes, const char* name) { return attributes.at(name).at(0); }
inline Index integer(const Attributes& attributes, const char* name) {
  return static_cast<Index>(number(attributes, name));
}

}  // namespace reference
}  // namespace perceptops::test
