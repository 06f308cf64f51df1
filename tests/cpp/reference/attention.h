#pragma once

#include "reference/reference.h"

namespace perceptops::test::reference {

std::vector<Expected> attention(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> attention_backward(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> fused_attention(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> fused_attention_backward(const Attributes& attributes, const std::vector<Array>& in);

}  // namespace perceptops::test::reference
