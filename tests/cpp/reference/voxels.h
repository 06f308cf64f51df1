#pragma once

#include "reference/reference.h"

namespace perceptops::test::reference {

std::vector<Expected> voxelize(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> voxelize_packed(const Attributes& attributes, const std::vector<Array>& in);

}  // namespace perceptops::test::reference
