#pragma once

#include "reference/reference.h"

namespace perceptops::test::reference {

/// The outputs of assign_voxels, which are also inputs of pack_voxels.
std::vector<Array> assignment(const Attributes& attributes, const std::vector<Array>& clouds);

}  // namespace perceptops::test::reference
