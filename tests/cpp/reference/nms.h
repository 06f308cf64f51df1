#pragma once

#include "reference/reference.h"

namespace perceptops::test::reference {

std::vector<Expected> nms(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> head_nms(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> nvidia_batched_nms(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> mmdeploy_batched_nms(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> onnx_nms(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> torchvision_nms(const Attributes& attributes, const std::vector<Array>& in);

}  // namespace perceptops::test::reference
