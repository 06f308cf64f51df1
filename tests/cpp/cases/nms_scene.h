#pragma once

#include <cstdint>

#include "support/suite.h"

namespace perceptops::test {

enum class Scores : std::uint8_t {
  kSparse,
  kUniform,
  kTied,
  kFewValues,
  kAscending,
  kDescending,
  kNearOne,
  kNearZero
};

/// How boxes and scores lie in memory: by themselves, or in a head with 3 more channels.
enum class Lying : std::uint8_t { kDense, kChannelsFirst, kChannelsLast };

/// A detector's output: boxes that crowd around a number of objects. The fewer, the more are suppressed.
struct Scene {
  int batch = 1;
  int anchors = 300;
  int classes = 3;
  int objects = 40;
  Scores scores = Scores::kUniform;
  Attributes attributes{};
  std::vector<DType> types = std::vector(3, kF32);  ///< Of boxes, scores and anchors.
  int box_classes = 0;                              ///< The boxes' third extent, if they have four.
  int anchor_batch = 0;                             ///< The anchors' first extent, if they are given.
  std::vector<double> thresholds{};                 ///< For the tensor, if it is given.
  double junk = 0;                                  ///< The share of values that are NaN, infinite or absurd.
  int labels = 0;  ///< How many different ones the boxes have, if they are given.
  Lying lying = Lying::kDense;
};

Case make_case(Random& random, const Scene& scene);

/// What the manual promises for scores [B,...] and K, in bytes.
inline double workspace_bound(const Input& scores, Index kept) {
  const auto boxes = static_cast<double>(kept);
  const double for_pairs = 9 * kMegabyte + 300 * boxes;
  return bytes_of(scores) +
         std::max(for_pairs, kMegabyte + static_cast<double>(scores.shape[0]) * (20000 + 120 * boxes));
}

}  // namespace perceptops::test
