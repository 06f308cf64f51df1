#include <algorithm>
#include <bit>
#include <limits>

#include "cpu/simd.h"
#include "ops/boxes/nms/cpu/outlines.h"

PERCEPTOPS_BEGIN_SIMD
namespace perceptops::nms {
namespace {

using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;
using cpu::larger;
using cpu::load;
using cpu::smaller;
using cpu::splat;

constexpr std::size_t kSize = OutlineGroup::kSize;
constexpr float kFar = std::numeric_limits<float>::infinity();

/// The lanes from `at` on whose hulls share enough with the outline's for a clash.
PERCEPTOPS_SIMD Ints overlapping(const OutlineGroup& group, std::size_t at, const Outline& outline) {
  const Box& box = outline.hull;
  const Floats width = smaller(load<Floats>(&group.x2[at]), splat(box.x2)) -
                       larger(load<Floats>(&group.x1[at]), splat(box.x1));
  const Floats height = smaller(load<Floats>(&group.y2[at]), splat(box.y2)) -
                        larger(load<Floats>(&group.y1[at]), splat(box.y1));
  return ~((smaller(width, height) < 0) |
           (width * height < load<Floats>(&group.least_shared[at]) + outline.least_shared));
}

PERCEPTOPS_SIMD Ints near(const OutlineGroup& group, std::size_t at, const Outline& outline) {
  return overlapping(group, at, outline) & (load<Ints>(&group.label[at]) == outline.label);
}

std::size_t find_near(const OutlineList& list, std::size_t from, const Outline& given) {
  const Outline outline = given;
  std::uint32_t unseen = ~0U << from % kLanes;
  for (std::size_t index = from - from % kLanes; index < list.size(); index += kLanes, unseen = ~0U) {
    const std::uint32_t lanes = cpu::lanes_where(near(list.group_of(index), index % kSize, outline)) & unseen;
    if (lanes != 0) return index + static_cast<std::size_t>(std::countr_zero(lanes));
  }
  return list.size();
}

/// The places of a node that a search must follow.
PERCEPTOPS_SIMD std::uint32_t places_near(const OutlineTree& tree, std::int32_t number, bool is_leaf,
                                          const Outline& outline) {
  const OutlineGroup& node = tree.nodes[number];
  std::uint32_t places = 0;
  for (std::size_t at = 0; at < kSize; at += kLanes) {
    places |= cpu::lanes_where(is_leaf ? near(node, at, outline) : overlapping(node, at, outline)) << at;
  }
  return places & ((1U << tree.sizes[number]) - 1);
}

bool is_removed_below(const OutlineTree& tree, std::int32_t number, int height, const Outline& outline,
                      Judge judge) {
  for (auto places = places_near(tree, number, height == 0, outline); places != 0; places &= places - 1) {
    const std::int32_t below = tree.nodes[number].box[std::countr_zero(places)];
    if (height > 0 ? is_removed_below(tree, below, height - 1, outline, judge)
                   : judge.removes(judge.state, below))
      return true;
  }
  return false;
}

bool is_removed(const OutlineTree& tree, const Outline& outline, Judge judge) {
  return is_removed_below(tree, tree.root, tree.height, outline, judge);
}

PERCEPTOPS_SIMD Outline joined(Outline a, const Outline& b) {
  a.hull = {smaller(a.hull.x1, b.hull.x1), smaller(a.hull.y1, b.hull.y1), larger(a.hull.x2, b.hull.x2),
            larger(a.hull.y2, b.hull.y2)};
  a.least_shared = smaller(a.least_shared, b.least_shared);
  return a;
}

/// The child whose hull grows least. Of those that need not grow, the smallest.
std::size_t best_child(const OutlineGroup& node, std::int32_t size, const Box& box) {
  // Any real weight on the area makes small nodes grow into large ones, and searches then follow both.
  constexpr float kTieBreak = 1e-8F;
  std::array<float, kSize> costs{};
  Floats least = splat(kFar);
  for (std::size_t at = 0; at < kSize; at += kLanes) {
    const auto x1 = load<Floats>(&node.x1[at]);
    const auto y1 = load<Floats>(&node.y1[at]);
    const auto x2 = load<Floats>(&node.x2[at]);
    const auto y2 = load<Floats>(&node.y2[at]);
    const Floats grown = (larger(x2, splat(box.x2)) - smaller(x1, splat(box.x1))) *
                         (larger(y2, splat(box.y2)) - smaller(y1, splat(box.y1)));
    const Floats cost = (grown - (x2 - x1) * (y2 - y1)) + kTieBreak * grown;
    const Floats real =
        cpu::lane_numbers() + static_cast<std::int32_t>(at) < size ? smaller(cost, splat(kFar)) : splat(kFar);
    cpu::store(&costs[at], real);
    least = smaller(real, least);
  }
  const float best = cpu::fold<cpu::Fold::kMin>(least);
  std::uint32_t places = 0;
  for (std::size_t at = 0; at < kSize; at += kLanes)
    places |= cpu::lanes_where(load<Floats>(&costs[at]) == best) << at;
  return static_cast<std::size_t>(std::countr_zero(places));
}

/// The places of the half with the smaller keys.
std::uint32_t lower_half(const std::array<float, kSize>& keys) {
  std::uint32_t half = 0;
  for (std::size_t at = 0; at < kSize; at += kLanes) {
    const auto own = load<Floats>(&keys[at]);
    const Ints place = cpu::lane_numbers() + static_cast<std::int32_t>(at);
    Ints below{};
    for (std::size_t i = 0; i < kSize; ++i)
      below -= (keys[i] < own) | ((keys[i] == own) & (static_cast<std::int32_t>(i) < place));
    half |= cpu::lanes_where(below < static_cast<std::int32_t>(kSize / 2)) << at;
  }
  return half;
}

Outline around(const OutlineGroup& node, std::uint32_t places) {
  Outline all{nowhere(), kFar, 0, 0};
  for (; places != 0; places &= places - 1) all = joined(all, node[std::countr_zero(places)]);
  return all;
}

/// Halves a full node by x, by y or by size, whichever leaves the smallest hulls.
std::uint32_t best_half(const OutlineGroup& node) {
  constexpr std::uint32_t kAll = (1U << kSize) - 1;
  std::array<std::array<float, kSize>, 3> keys{};
  for (std::size_t i = 0; i < kSize; ++i) {
    keys[0][i] = smaller(node.x1[i] + node.x2[i], kFar);  // NaN becomes infinity
    keys[1][i] = smaller(node.y1[i] + node.y2[i], kFar);
    keys[2][i] = smaller(node.x2[i] - node.x1[i] + (node.y2[i] - node.y1[i]), kFar);
  }
  std::uint32_t best = 0;
  float least = kFar;
  for (const auto& each : keys) {
    const std::uint32_t half = lower_half(each);
    float area = 0;
    for (const std::uint32_t places : {half, half ^ kAll}) {
      const Box hull = around(node, places).hull;
      area += (hull.x2 - hull.x1) * (hull.y2 - hull.y1);
    }
    if (best != 0 && !(area < least)) continue;
    best = half;
    least = area;
  }
  return best;
}

std::int32_t new_node(OutlineTree& tree) {
  tree.nodes.emplace_back();
  tree.sizes.push_back(0);
  return static_cast<std::int32_t>(tree.nodes.size() - 1);
}

void append(OutlineTree& tree, std::int32_t number, const Outline& outline) {
  tree.nodes[number].set(tree.sizes[number]++, outline);
}

/// The parent must have room for another child.
void split_child(OutlineTree& tree, std::int32_t parent, std::size_t place) {
  const std::array halves{tree.nodes[parent].box[place], new_node(tree)};
  const OutlineGroup full = tree.nodes[halves[0]];
  const std::uint32_t moved = best_half(full);
  tree.sizes[halves[0]] = 0;
  for (std::size_t i = 0; i < kSize; ++i) append(tree, halves[moved >> i & 1], full[i]);
  std::array outlines{around(full, moved ^ ((1U << kSize) - 1)), around(full, moved)};
  for (std::size_t i = 0; i < 2; ++i) outlines[i].box = halves[i];
  tree.nodes[parent].set(place, outlines[0]);
  append(tree, parent, outlines[1]);
}

/// Full nodes are split on the way down, so that a parent always has room.
void insert(OutlineTree& tree, const Outline& outline) {
  if (tree.nodes.empty()) new_node(tree);
  if (tree.sizes[tree.root] == kSize) {
    const Outline old_root{.hull = {}, .least_shared = 0, .label = 0, .box = tree.root};
    tree.root = new_node(tree);
    ++tree.height;
    append(tree, tree.root, old_root);
    split_child(tree, tree.root, 0);
  }
  std::int32_t number = tree.root;
  for (int height = tree.height; height > 0; --height) {
    std::size_t place = best_child(tree.nodes[number], tree.sizes[number], outline.hull);
    if (tree.sizes[tree.nodes[number].box[place]] == kSize) {
      split_child(tree, number, place);
      const std::size_t sibling = tree.sizes[number] - 1U;
      if (best_child(tree.nodes[number], tree.sizes[number], outline.hull) == sibling) place = sibling;
    }
    OutlineGroup& node = tree.nodes[number];
    node.set(place, joined(node[place], outline));
    number = node.box[place];
  }
  append(tree, number, outline);
  ++tree.boxes;
}

}  // namespace
}  // namespace perceptops::nms
PERCEPTOPS_END_SIMD

PERCEPTOPS_EXPORT_KERNELS(perceptops::nms::OutlineKernels, nms::find_near, nms::is_removed, nms::insert)
