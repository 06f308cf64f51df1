#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/isa.h"
#include "ops/boxes/nms/geometry.h"

// The vector loops of suppression, which serve every geometry.
namespace perceptops::nms {

/// What the vector loops know of a box.
struct Outline {
  Box hull;
  float least_shared;
  std::int32_t label;  ///< Its low bits.
};

/// Outlines, laid out so that a candidate meets a vector of them at a time.
class OutlineList {
 public:
  static constexpr std::size_t kGroup = cpu::kMaxLanes;

  struct Group {
    std::array<float, kGroup> x1, y1, x2, y2, least_shared;
    std::array<std::int32_t, kGroup> label, box;
  };

  /// `box` is what the owner finds it by.
  void push_back(const Outline& outline, std::int32_t box) {
    const std::size_t place = size_ % kGroup;
    if (place == 0) groups_.emplace_back();
    Group& group = groups_.back();
    group.x1[place] = outline.hull.x1;
    group.y1[place] = outline.hull.y1;
    group.x2[place] = outline.hull.x2;
    group.y2[place] = outline.hull.y2;
    group.least_shared[place] = outline.least_shared;
    group.label[place] = outline.label;
    group.box[place] = box;
    ++size_;
  }

  void reserve(std::size_t size) { groups_.reserve(ceil_div(size, kGroup)); }

  void clear() {
    groups_.clear();
    size_ = 0;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const Group& group_of(std::size_t index) const { return groups_[index / kGroup]; }
  [[nodiscard]] std::int32_t box_at(std::size_t index) const { return group_of(index).box[index % kGroup]; }

 private:
  std::vector<Group> groups_;
  std::size_t size_ = 0;
};

/// A search for the best class of some of an image's anchors.
struct BestClasses {
  const Problem* p;
  std::int64_t image;
  std::int32_t first, end;
  float threshold;

  // By anchor. A score is NaN where the anchor has no candidate.
  float* scores;
  std::int32_t* columns;
};

struct CpuKernels {
  /// The first index from `from` on whose box may clash with this one; the list's size or more if none does.
  std::size_t (*find_near)(const OutlineList& list, std::size_t from, const Outline& outline);

  void (*find_best_classes)(const BestClasses& search);
};

}  // namespace perceptops::nms
