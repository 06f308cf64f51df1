#pragma once

#include "reference/reference.h"

namespace perceptops::test::reference::pictures {

std::vector<Expected> letterbox(const Attributes& attributes, const std::vector<Array>& in);

}  // namespace perceptops::test::reference::pictures
