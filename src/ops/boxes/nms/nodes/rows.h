#pragma once

#include "core/operator.h"

// The folder's internal operators, each from the file of its name.
namespace perceptops::nms {

std::vector<const Operator*> batched_rows();
std::vector<const Operator*> indices_rows();

}  // namespace perceptops::nms
