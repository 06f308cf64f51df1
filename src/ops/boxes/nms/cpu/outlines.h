#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/isa.h"
#include "ops/boxes/nms/geometry.h"

// The kept boxes, laid out so that a candidate meets a vector of them at a time.
namespace perceptops::nms {

/// What the vector loops know of a box.
struct Outline {
  Box hull;
  float least_shared;
  std::int32_t label;  ///< Its low bits.
  std::int32_t box;    ///< What its owner finds it by.
};

struct alignas(64) OutlineGroup {
  static constexpr std::size_t kSize = cpu::kMaxLanes;

  std::array<float, kSize> x1, y1, x2, y2, least_shared;
  std::array<std::int32_t, kSize> label, box;

  void set(std::size_t place, const Outline& outline) {
    x1[place] = outline.hull.x1;
    y1[place] = outline.hull.y1;
    x2[place] = outline.hull.x2;
    y2[place] = outline.hull.y2;
    least_shared[place] = outline.least_shared;
    label[place] = outline.label;
    box[place] = outline.box;
  }

  [[nodiscard]] Outline operator[](std::size_t place) const {
    return {{x1[place], y1[place], x2[place], y2[place]}, least_shared[place], label[place], box[place]};
  }
};

class OutlineList {
 public:
  void push_back(const Outline& outline) {
    if (size_ % OutlineGroup::kSize == 0) groups_.emplace_back();
    groups_.back().set(size_++ % OutlineGroup::kSize, outline);
  }

  void reserve(std::size_t size) { groups_.reserve(ceil_div(size, OutlineGroup::kSize)); }

  void clear() {
    groups_.clear();
    size_ = 0;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const OutlineGroup& group_of(std::size_t index) const {
    return groups_[index / OutlineGroup::kSize];
  }
  [[nodiscard]] Outline operator[](std::size_t index) const {
    return group_of(index)[index % OutlineGroup::kSize];
  }

 private:
  std::vector<OutlineGroup> groups_;
  std::size_t size_ = 0;
};

/// An R-tree, which suits boxes of any sizes and shapes. A leaf holds boxes. Any other node holds an outline
/// around each of its children, with their smallest `least_shared`, and the child's number as `box`.
struct OutlineTree {
  std::vector<OutlineGroup> nodes;
  std::vector<std::uint8_t> sizes;  ///< Of each node.
  std::int32_t root = 0;
  int height = 0;  ///< The levels above the leaves.
  std::size_t boxes = 0;
};

/// Tells whether the kept box of this number removes the candidate.
struct Judge {
  bool (*removes)(const void* state, std::int32_t box);
  const void* state;
};

struct OutlineKernels {
  /// The first index from `from` on whose box may clash with this one; the list's size or more if none does.
  std::size_t (*find_near)(const OutlineList& list, std::size_t from, const Outline& outline);

  /// Asks the judge about each box that may clash with this one. The tree must not be empty.
  bool (*is_removed)(const OutlineTree& tree, const Outline& outline, Judge judge);

  void (*insert)(OutlineTree& tree, const Outline& outline);
};

}  // namespace perceptops::nms
