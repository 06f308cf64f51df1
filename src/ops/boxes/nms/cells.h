#pragma once

#include "ops/boxes/nms/geometry.h"

// A hashed grid that finds the few boxes near a candidate among very many. It has a level for each power of
// two. A box is entered once: at the finest level whose cells are larger than it, in the cell of its corner
// (x1, y1). So it reaches at most into the next cell along each axis.
namespace perceptops::nms {

/// One box, in the chain of its bucket.
struct CellEntry {
  static constexpr std::int32_t kEnd = -1;

  Box hull;
  std::int32_t next;
  std::int32_t box;  ///< What its owner finds it by.
};

/// Level 31 has cells of size 1. The last has one cell, for all that is too large for the others.
inline constexpr int kLastLevel = 63;

PERCEPTOPS_SHARED int level_of(float extent) {
  const int level = static_cast<int>((bits_of(extent) & ~kSignBit) >> 23) - 127 + 32;
  if (level < 0) return 0;
  return level < kLastLevel ? level : kLastLevel;
}

PERCEPTOPS_SHARED int level_of(const Box& hull) {
  const int across = level_of(hull.x2 - hull.x1);
  const int down = level_of(hull.y2 - hull.y1);
  return across > down ? across : down;
}

PERCEPTOPS_SHARED std::int32_t cell_of(float coordinate, int level) {
  constexpr float kFarthest = 0x1p30F;
  if (level == kLastLevel) return 0;
  const float scaled = coordinate * float_from_bits(static_cast<std::uint32_t>(127 + 31 - level) << 23);
  const float above = scaled > -kFarthest ? scaled : -kFarthest;
  const float within = above < kFarthest ? above : kFarthest;
  const auto whole = static_cast<std::int32_t>(within);
  return whole - static_cast<int>(static_cast<float>(whole) > within);
}

/// A square of 4 by 4 cells has neighbouring buckets, so that a search meets few cache lines.
PERCEPTOPS_SHARED std::uint32_t cell_hash(int level, std::int32_t x, std::int32_t y, std::int64_t label) {
  const auto across = static_cast<std::uint32_t>(x);
  const auto down = static_cast<std::uint32_t>(y);
  const std::uint32_t plane =
      static_cast<std::uint32_t>(label ^ label >> 32) * 0xC2B2AE3DU + static_cast<std::uint32_t>(level);
  std::uint32_t hash = across / 4 * 0x27D4EB2FU + down / 4 * 0x9E3779B1U + plane * 0x165667B1U;
  hash = (hash ^ hash >> 15) * 0x85EBCA77U;
  return hash ^ hash >> 13 ^ (down % 4 * 4 + across % 4);
}

PERCEPTOPS_SHARED std::uint32_t cell_hash(const Box& hull, std::int64_t label) {
  const int level = level_of(hull);
  return cell_hash(level, cell_of(hull.x1, level), cell_of(hull.y1, level), label);
}

PERCEPTOPS_SHARED int lowest_level(std::uint64_t levels) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(levels)) - 1;
#else
  return __builtin_ctzll(levels);
#endif
}

PERCEPTOPS_SHARED std::uint64_t within_reach(std::uint64_t levels, const Reach& reach) {
  constexpr std::uint64_t kAll = ~std::uint64_t{0};
  return levels & kAll << level_of(reach.least_extent) & kAll >> (kLastLevel - level_of(reach.most_extent));
}

enum class Verdict : std::uint8_t { kStays, kRemoved, kUnknown };

struct Cells {
  std::int32_t* heads = nullptr;  ///< The first entry of each bucket.
  CellEntry* entries = nullptr;
  std::uint32_t bucket_mask = 0;

  /// Asks removes(entry.box) of the boxes within reach. `levels` has a bit for each one in use. Boxes that
  /// pile up in one place defeat a grid, so it gives up after `steps` cells and entries.
  template <class Removes>
  [[nodiscard]] PERCEPTOPS_SHARED Verdict search(const Reach& reach, std::int64_t label, std::uint64_t levels,
                                                 std::int64_t steps, const Removes& removes) const {
    levels = within_reach(levels, reach);
    int level = 0;
    std::int32_t left = 0;
    std::int32_t right = 0;
    std::int32_t bottom = 0;
    std::int32_t x = 0;
    std::int32_t y = 1;
    // One flat loop, so that the lanes of a warp wait for their loads together.
    for (std::int32_t at = CellEntry::kEnd; steps > 0; --steps) {
      if (at != CellEntry::kEnd) {
        const CellEntry entry = entries[at];
        if (touches(entry.hull, reach.core) && removes(entry.box)) return Verdict::kRemoved;
        at = entry.next;
        continue;
      }
      while (y > bottom || left > right) {
        if (levels == 0) return Verdict::kStays;
        level = lowest_level(levels);
        levels &= levels - 1;
        x = left = cell_of(reach.core.x1, level) - 1;
        y = cell_of(reach.core.y1, level) - 1;
        right = cell_of(reach.core.x2, level);
        bottom = cell_of(reach.core.y2, level);
      }
      at = load_fresh(heads + (cell_hash(level, x, y, label) & bucket_mask));
      y += static_cast<int>(x == right);
      x = x == right ? left : x + 1;
    }
    return Verdict::kUnknown;
  }
};

}  // namespace perceptops::nms
