#pragma once

#include <vector>

#include "core/attributes.h"
#include "support/array.h"
#include "support/expected.h"

// The operators, written as plainly as the manual states them. They share no code with the kernels.
namespace perceptops::test {

using Reference = std::vector<Expected> (*)(const Attributes&, const std::vector<Array>&);

namespace reference {

std::vector<Expected> nms(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> topk(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> attention(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> attention_backward(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> fused_attention(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> fused_attention_backward(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> voxelize(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> concat(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> pillar_scatter(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> unbatched_pillar_scatter(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> packed_pillar_scatter(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> assign_voxels(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> pack_voxels(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> rotated_iou(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> decode_boxes(const Attributes& attributes, const std::vector<Array>& in);

inline double number(const Attributes& attributes, const char* name) { return attributes.at(name).at(0); }
inline Index integer(const Attributes& attributes, const char* name) {
  return static_cast<Index>(number(attributes, name));
}

}  // namespace reference
}  // namespace perceptops::test
