#pragma once

#include <limits>

#include "ops/boxes/nms/selection.h"

// A geometry is a small value that both devices use. Its functions are const or static, and `iou` is the
// threshold, to be compared with `>=`:
//
//   Shape                              a box made ready for comparisons; trivially copyable
//   shape(p, candidate, iou)           reads one
//   hull(shape)                        an upright Box around it, or nowhere() if it overlaps nothing
//   reach(shape, iou)                  what the hull of any box that clashes with it must satisfy
//   removes(earlier, later, iou)       the verdict, which is asked for only near pairs
//   write_box(p, candidate, at)        stores p.out.box_width values from element `at` of p.out.boxes
//   kLargestBlock                      512 or 1024 threads on a GPU, which leave each 128 or 64 registers
//
// One whose pairs are cheap may also have the following, which shorten a GPU's path:
//
//   kTakesAnyPair                      removes() is right for every pair, near or not
//   decode(p, candidate)               the box as it is written, for shape_of(box) and write(p, box, at),
//   which
//                                      replace shape() and write_box()
namespace perceptops::nms {

struct alignas(16) Box {
  float x1, y1, x2, y2;
};

PERCEPTOPS_SHARED Box nowhere() {
  const float far = float_from_bits(kInfinityBits);
  return {far, far, -far, -far};
}

PERCEPTOPS_SHARED bool is_somewhere(const Box& hull) { return hull.x1 <= hull.x2; }

/// It holds no NaN. The box's own hull alone is always right, and anything tighter saves time.
struct Reach {
  Box core;                ///< The other hull touches() it. Its edges may cross.
  float least_extent = 0;  ///< The other hull's longer side is at least this,
  float most_extent = std::numeric_limits<float>::infinity();  ///< and at most this.
  float least_shared = 0;  ///< The area that the two hulls share is at least the sum of their values.
};

PERCEPTOPS_SHARED bool touches(const Box& hull, const Box& core) {
  return (hull.x1 <= core.x2) & (hull.x2 >= core.x1) & (hull.y1 <= core.y2) & (hull.y2 >= core.y1);
}

/// A box as suppression sees it.
template <class Geometry>
struct Rival {
  typename Geometry::Shape shape;
  std::int64_t label;  ///< 0 for all where classes do not matter.
};

/// A candidate's box, read once for both its uses where the geometry allows that.
template <class Geometry>
PERCEPTOPS_SHARED auto read_box(const Task<Geometry>& task, const Candidate& candidate) {
  if constexpr (requires { task.geometry.decode(task.p, candidate); }) {
    return task.geometry.decode(task.p, candidate);
  } else {
    return candidate;
  }
}

template <class Geometry, class Read>
PERCEPTOPS_SHARED typename Geometry::Shape shape_of(const Task<Geometry>& task, const Read& box, float iou) {
  if constexpr (std::is_same_v<Read, Candidate>) {
    return task.geometry.shape(task.p, box, iou);
  } else {
    return task.geometry.shape_of(box);
  }
}

template <class Geometry, class Read>
PERCEPTOPS_SHARED void write_box(const Task<Geometry>& task, const Read& box, std::int64_t at) {
  if constexpr (std::is_same_v<Read, Candidate>) {
    task.geometry.write_box(task.p, box, at);
  } else {
    task.geometry.write(task.p, box, at);
  }
}

template <class Geometry, class Read>
PERCEPTOPS_SHARED Rival<Geometry> rival_of(const Task<Geometry>& task, const Read& box, std::int64_t label,
                                           float iou) {
  return {shape_of(task, box, iou), task.p.rules.class_agnostic ? 0 : label};
}

template <class Geometry>
PERCEPTOPS_SHARED bool clash(const Geometry& geometry, const Rival<Geometry>& earlier,
                             const Rival<Geometry>& later, float iou) {
  if constexpr (requires { Geometry::kTakesAnyPair; }) {
    const bool removes = geometry.removes(earlier.shape, later.shape, iou);
    return removes & (earlier.label == later.label);
  } else {
    const Box a = geometry.hull(earlier.shape);
    const Box b = geometry.hull(later.shape);
    const bool touching = touches(a, b);
    const bool has_a = is_somewhere(a);
    const bool has_b = is_somewhere(b);
    const bool near = (earlier.label == later.label) & touching & has_a & has_b;
    return near && geometry.removes(earlier.shape, later.shape, iou);
  }
}

}  // namespace perceptops::nms
