#pragma once

#include <array>
#include <span>
#include <string_view>

#include "core/argument.h"
#include "ops/boxes/geometry/box.h"

// What the descriptions of rotated IoU and rotated NMS have in common.
namespace perceptops::rotated {

inline constexpr std::array<std::string_view, 5> kOverlapNames{"iou", "iou3d", "probiou", "area", "iof"};

/// Suppression takes only the measures that are symmetric and at most 1.
inline constexpr auto kNmsOverlapNames = std::span(kOverlapNames).first<3>();

inline void check_overlap(Overlap overlap, std::span<const std::string_view> names) {
  expect_between("overlap", static_cast<int>(overlap), 0, std::ssize(names) - 1);
}

/// Rejects rows, along the last axis, that hold no box for this measure.
inline void expect_rows(const Argument& boxes, Overlap overlap) {
  const Dim& width = boxes[boxes.rank() - 1];
  if (!width.below(kSolidWidth)) return;
  if (overlap == Overlap::kIou3d) {
    boxes.reject_shape("rows that start (x, y, z, length, width, height, yaw), as overlap is iou3d");
  }
  if (!width.may_equal(kFlatWidth)) {
    boxes.reject_shape(
        "rows of (x, y, w, h, angle), or rows that start (x, y, z, length, width, height, yaw)");
  }
}

}  // namespace perceptops::rotated
