#pragma once

#include "reference/reference.h"

namespace perceptops::test::reference {

/// The overlap of the rows that start at elements `at_a` and `at_b`. `measure` is a position in Overlap.
double rotated_overlap(const Array& a, Index at_a, const Array& b, Index at_b, Index measure);

std::vector<Expected> rotated_iou(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> rotated_iou_backward(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> nms_rotated(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> mmcv_rotated_nms(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> efficient_rotated_nms(const Attributes& attributes, const std::vector<Array>& in);
std::vector<Expected> mmdeploy_rotated_nms(const Attributes& attributes, const std::vector<Array>& in);

}  // namespace perceptops::test::reference
