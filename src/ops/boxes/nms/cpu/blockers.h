#pragma once

#include <algorithm>
#include <bit>
#include <memory_resource>
#include <vector>

#include "ops/boxes/nms/cells.h"
#include "ops/boxes/nms/cpu/candidates.h"

namespace perceptops::nms {

/// The boxes of an image that remove later ones. A candidate meets all of its class, a vector at a time,
/// until there are so many that an index is faster. A grid is the quickest one. Long boxes, very unequal
/// ones and piles defeat it, and a tree then takes its place.
template <class Geometry>
class Blockers {
 public:
  Blockers(const Geometry& geometry, const CpuCall& call)
      : geometry_(geometry),
        call_(call),
        expected_(std::min(static_cast<std::size_t>(most_blockers(call.p)), kMostReserved)),
        lists_(list_count(call.p)) {
    rivals_.reserve(expected_);
    if (lists_.size() == 1) lists_.front().reserve(expected_);
  }

  void clear() {
    for (OutlineList& list : lists_) list.clear();
    trees_.clear();
    scanned_ = 0;
    rivals_.clear();
    entries_.clear();
    heads_.clear();
    levels_ = 0;
  }

  /// Whether none of them removes the box. It joins them if so, and always where suppression is not greedy.
  bool admit(const Rival<Geometry>& rival) {
    if (!is_somewhere(geometry_.hull(rival.shape))) return true;
    const Outline outline = outline_of(rival);
    const bool removed = is_removed(rival, outline);
    if (!removed || !call_.p.rules.greedy) {
      lists_[share_of(rival)].push_back(outline);
      rivals_.push_back(rival);
    }
    return !removed;
  }

 private:
  /// With AVX2 a step through the grid takes as long as this many boxes of a list, and a search takes 10 to
  /// 30 steps.
  static constexpr std::size_t kBoxesPerStep = 24;
  static constexpr std::size_t kLongList = 512;
  static constexpr std::size_t kMostSteps = 32;

  /// Putting a box in a tree takes as long as scanning this many. The trees are built once the scans have
  /// cost as much as that would.
  static constexpr std::size_t kScansPerInsertion = 1024;

  /// Growing an array touches new pages again and again, while reserved ones cost nothing until they are
  /// used.
  static constexpr std::size_t kMostReserved = 1 << 20;

  static constexpr std::size_t kGrowth = 32;  ///< Of the grid, which is filled anew each time.

  /// After n searches that gave up, only one candidate in 2^n tries the grid.
  static constexpr int kMostFailures = 6;

  /// Classes share lists where they are many, or their boxes few.
  static std::size_t list_count(const Problem& p) {
    constexpr std::int64_t kMostLists = 256;
    if (p.rules.class_agnostic) return 1;
    const std::int64_t classes = p.labels.present() ? kMostLists : p.class_count;
    const std::int64_t groups = most_blockers(p) / std::int64_t{OutlineGroup::kSize};
    return std::bit_ceil(static_cast<std::size_t>(std::min({classes, groups, kMostLists})));
  }

  [[nodiscard]] std::size_t share_of(const Rival<Geometry>& rival) const {
    return static_cast<std::size_t>(rival.label) & (lists_.size() - 1);
  }

  [[nodiscard]] Outline outline_of(const Rival<Geometry>& rival) const {
    return {geometry_.hull(rival.shape), geometry_.reach(rival.shape, call_.thresholds.iou).least_shared,
            static_cast<std::int32_t>(rival.label), static_cast<std::int32_t>(rivals_.size())};
  }

  bool is_removed(const Rival<Geometry>& rival, const Outline& outline) {
    const auto removes = [&](std::int32_t box) {
      return clash(geometry_, rivals_[static_cast<std::size_t>(box)], rival, call_.thresholds.iou);
    };
    const OutlineList& list = lists_[share_of(rival)];
    if (list.size() >= kLongList) {
      if (scanned_ > kScansPerInsertion * rivals_.size()) trees_.resize(lists_.size());
      if (!trees_.empty()) return search_tree(share_of(rival), outline, removes);
      const Verdict verdict = --rest_ < 0 ? search_grid(rival, list.size(), removes) : Verdict::kUnknown;
      if (verdict != Verdict::kUnknown) return verdict == Verdict::kRemoved;
    }
    std::size_t at = call_.outlines.find_near(list, 0, outline);
    while (at < list.size() && !removes(list[at].box)) at = call_.outlines.find_near(list, at + 1, outline);
    scanned_ += at;
    return at < list.size();
  }

  template <class Removes>
  bool search_tree(std::size_t share, const Outline& outline, const Removes& removes) {
    OutlineTree& tree = trees_[share];
    if (trees_.size() == 1) tree.nodes.reserve(expected_ / (OutlineGroup::kSize / 2));
    while (tree.boxes < lists_[share].size()) call_.outlines.insert(tree, lists_[share][tree.boxes]);
    const auto ask = [](const void* state, std::int32_t box) {
      return (*static_cast<const Removes*>(state))(box);
    };
    return call_.outlines.is_removed(tree, outline, {ask, &removes});
  }

  template <class Removes>
  Verdict search_grid(const Rival<Geometry>& rival, std::size_t list_size, const Removes& removes) {
    const auto steps = static_cast<std::int64_t>(std::min(list_size / kBoxesPerStep, kMostSteps));
    const Reach reach = geometry_.reach(rival.shape, call_.thresholds.iou);
    const Cells cells = updated_cells();
    const Verdict verdict = cells.search(reach, rival.label, levels_, steps, removes);
    failures_ = std::clamp(failures_ + (verdict == Verdict::kUnknown ? 1 : -1), 0, kMostFailures);
    rest_ = (1 << failures_) - 1;
    return verdict;
  }

  /// The grid is filled only when it is asked, and anew when it gets crowded.
  Cells updated_cells() {
    if (heads_.size() < 2 * rivals_.size()) {
      const std::size_t room = std::max(rivals_.size(), std::min(expected_, kGrowth * rivals_.size()));
      heads_.assign(std::bit_ceil(2 * room + 1), CellEntry::kEnd);
      entries_.clear();
      entries_.reserve(expected_);
    }
    const auto mask = static_cast<std::uint32_t>(heads_.size() - 1);
    while (entries_.size() < rivals_.size()) {
      const auto box = static_cast<std::int32_t>(entries_.size());
      const Rival<Geometry>& rival = rivals_[entries_.size()];
      const Box hull = geometry_.hull(rival.shape);
      std::int32_t& head = heads_[cell_hash(hull, rival.label) & mask];
      entries_.push_back({hull, head, box});
      head = box;
      levels_ |= std::uint64_t{1} << level_of(hull);
    }
    return {heads_.data(), entries_.data(), mask};
  }

  const Geometry& geometry_;
  const CpuCall& call_;
  std::size_t expected_;

  /// One block, which the system's allocator keeps for the next call. It gives the pages of several back.
  std::pmr::monotonic_buffer_resource memory_{(expected_ + 1) *
                                              (sizeof(Rival<Geometry>) + 2 * sizeof(CellEntry))};
  std::pmr::vector<Rival<Geometry>> rivals_{&memory_};
  std::vector<OutlineList> lists_;
  std::vector<OutlineTree> trees_;  ///< One for each list, once any is needed.
  std::size_t scanned_ = 0;

  std::pmr::vector<CellEntry> entries_{&memory_};
  std::pmr::vector<std::int32_t> heads_{&memory_};
  std::uint64_t levels_ = 0;
  int failures_ = 0;
  int rest_ = 0;  ///< So many candidates will not try the grid.
};

}  // namespace perceptops::nms
