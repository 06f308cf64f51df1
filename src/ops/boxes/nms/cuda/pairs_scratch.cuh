#pragma once

#include <algorithm>

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "ops/boxes/nms/cuda/plan.cuh"

// The sizes and the workspace of the all-pairs kernel; see pairs.cuh.
namespace perceptops::nms::pairs {

/// A tile pairs this many later candidates with as many earlier ones.
inline constexpr int kTile = 128;
inline constexpr int kTileWords = kTile * kTile / cuda::kWarp;

/// Only the pairs within a chunk of so many candidates get a bit.
inline constexpr int kChunk = 4096;

/// Up to so many scores are ordered by counting, as their keys fit shared memory.
inline constexpr int kMostCounted = 8192;

/// A candidate takes about 300 bytes.
inline constexpr std::int64_t kMostScores = 1 << 19;

/// Several images are served while they need no more than this together. More fill the GPU by themselves.
inline constexpr std::int64_t kBatchCandidates = 1 << 17;
inline constexpr std::int64_t kBatchWords = 1 << 20;

/// With a dear geometry the kernel pays even where K is only this share of the scores.
inline constexpr std::int64_t kScoresPerKept = 16;

template <class Geometry>
inline constexpr bool kIsDear = !requires { Geometry::kTakesAnyPair; };

/// The words of a chunk's first rows of tiles. A row ends at the diagonal.
__host__ __device__ constexpr int words_of_rows(int rows) { return rows * (rows + 1) / 2 * kTileWords; }

inline int words_of_image(int room, int chunk) {
  return room / chunk * words_of_rows(chunk / kTile) + words_of_rows(room % chunk / kTile);
}

/// The scores of an image that there is room for, in whole tiles.
template <class Geometry>
int room_for(const Problem& p) {
  const std::int64_t kept = p.rules.max_output_boxes;
  const std::int64_t dear =
      kIsDear<Geometry> ? std::min<std::int64_t>(kScoresPerKept * kept, kMostCounted) : 0;
  return static_cast<int>(
      ceil_div(std::min({scores_per_image(p), std::max(kept, dear), kMostScores}), kTile) * kTile);
}

/// Its size never shrinks when a size of the call grows, so it may count bytes that the call will not use.
template <class Geometry>
struct Scratch {
  int room;
  int allowed;  ///< The most candidates of an image that take part.
  int chunk = kChunk;

  PerImage<unsigned> order;  ///< The number of candidates, then their positions, best first.

  // By a candidate's place in that order.
  PerImage<Rival<Geometry>> rivals;
  PerImage<bool> removed;  ///< By a box of an earlier chunk.

  PerImage<int> kept;  ///< How many have stayed so far, then their places.
  PerImage<unsigned> bits;
  bool holds_batch = true;

  Scratch(const Problem& p, Workspace& workspace)
      : room(room_for<Geometry>(p)), allowed(static_cast<int>(most_candidates(p))) {
    const auto take = [&]<class T>(PerImage<T>& array, std::int64_t size, std::int64_t budget) {
      const std::int64_t total = std::min(p.batch * size, std::max(size, budget));
      array = {workspace.take<T>(total), size};
      holds_batch = holds_batch && total == p.batch * size;
    };
    take(order, room + 1, kBatchCandidates);
    take(rivals, room, kBatchCandidates);
    take(removed, room, kBatchCandidates);
    take(kept, room + 1, kBatchCandidates);
    take(bits, words_of_image(room, kChunk), kBatchWords);
  }

  [[nodiscard]] __device__ int count(int image) const {
    return min(static_cast<int>(order.of(image)[0]), allowed);
  }

  /// Word w of these, at [w * kTile], tells which of the 32 candidates from `first + 32 * w` on would remove
  /// the one at `place`. Its chunk starts at `first`.
  [[nodiscard]] __device__ unsigned* removers_of(int image, int first, int place) const {
    return bits.of(image) + first / kTile * (chunk / kTile + 1) * (kTileWords / 2) +
           words_of_rows((place - first) / kTile) + place % kTile;
  }
};

}  // namespace perceptops::nms::pairs
