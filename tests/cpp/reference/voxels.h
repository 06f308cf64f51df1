#pragma once

#include "reference/reference.h"

namespace perceptops::test::reference {

std::vector<Expected> voxelize(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> voxelize_packed(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> assign_voxels(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> pack_voxels(const Attributes& attributes, const std::vector<Array>& in);

/// The outputs of assign_voxels, which are also inputs of pack_voxels.
std::vector<Array> assignment(const Attributes& attributes, const std::vector<Array>& clouds);

}  // namespace perceptops::test::reference
