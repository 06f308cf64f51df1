#pragma once

#include <vector>

#include "cpu/isa.h"
#include "ops/pictures/letterbox/rules.h"

namespace perceptops::letterbox {

/// How to resize a row whose pixels lie at most 4 bytes apart, so that one load of 8 bytes holds a pair.
struct Columns {
  int channels = 0;
  int pixel_bytes = 0;
  std::int64_t count = 0;             ///< A multiple of kMaxLanes.
  std::int64_t pairs = 0;             ///< Of source pixels, for each column.
  std::vector<std::int32_t> offsets;  ///< Of each column's first source pixel, in bytes.
  std::vector<std::int32_t> weights;  ///< [2 * pairs, count].
};

/// A resized row holds Columns::count values for one channel after another.
struct CpuKernels {
  /// Rows that are skipped defeat the CPU's own prefetching, so it fetches the row that lies `ahead` bytes
  /// on.
  void (*opencv_across)(const std::uint8_t* row, std::int64_t ahead, const Columns& columns,
                        std::int32_t* resized);
  void (*opencv_down)(const std::int32_t* first, const std::int32_t* second, const opencv::Tap& tap,
                      bool ties_go_to_even, std::int64_t count, std::uint8_t* bytes);

  void (*pillow_across)(const std::uint8_t* row, const Columns& columns, std::uint8_t* resized);
  /// It reads and writes whole vectors.
  void (*pillow_down)(std::span<const std::uint8_t* const> rows, const std::int32_t* weights,
                      std::int64_t count, std::uint8_t* bytes);

  /// Writes one row of the canvas, from `start` on. It reads whole vectors.
  void (*normalise)(const std::uint8_t* bytes, const Canvas& canvas, int channel, std::int64_t start);
};

}  // namespace perceptops::letterbox
