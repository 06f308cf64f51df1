#pragma once

#include "ops/boxes/soft_nms/rules.h"

// How a score falls, for V of float, double or a CPU's vector of either. So it has no branches on values.
namespace perceptops::soft_nms {

/// A box with a NaN, or without an area, overlaps nothing.
template <class V, class T>
PERCEPTOPS_SHARED V iou_of(const Corners<T>& taken, const Corners<V>& box, T offset) {
  const V width = (box.x2 < taken.x2 ? box.x2 : taken.x2) - (box.x1 > taken.x1 ? box.x1 : taken.x1) + offset;
  const V height = (box.y2 < taken.y2 ? box.y2 : taken.y2) - (box.y1 > taken.y1 ? box.y1 : taken.y1) + offset;
  const V shared = width * height;
  const T own = (taken.x2 - taken.x1 + offset) * (taken.y2 - taken.y1 + offset);
  const V iou = shared / (own + (box.x2 - box.x1 + offset) * (box.y2 - box.y1 + offset) - shared);
  return ((width > 0) & (height > 0) & (iou > 0)) ? iou : V{};
}

/// For the hard and the linear method.
template <class V, class T>
PERCEPTOPS_SHARED V weight_of(const Settings<T>& settings, V iou) {
  const V lowered = settings.method == SoftNms::Method::kLinear ? 1 - iou : V{};
  return iou >= settings.least_iou ? lowered : V{} + 1;
}

}  // namespace perceptops::soft_nms
