#pragma once

#include <limits>

#include "core/errors.h"
#include "core/workspace.h"
#include "ops/boxes/nms/output.h"

// Selection works on 32-bit scores, in which float64 scores could tie. So each image's candidates are sorted
// first, and suppression sees their ranks. Afterwards the ranks that it has kept become scores again.
namespace perceptops::nms {

/// Rising order, with NaN last.
PERCEPTOPS_SHARED bool is_below(double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

/// How many of the sorted scores are below this one, or with `or_equal` not above it.
PERCEPTOPS_SHARED std::int32_t count_below(const double* sorted, std::int32_t count, double score,
                                           bool or_equal = false) {
  std::int32_t low = 0;
  while (count > 0) {
    const std::int32_t half = count / 2;
    const double middle = sorted[low + half];
    const bool passed = or_equal ? !is_below(score, middle) : is_below(middle, score);
    low += passed ? half + 1 : 0;
    count = passed ? count - half - 1 : half;
  }
  return low;
}

/// It lies at the start of the workspace. Each array but the last has a part for each image.
struct Ranks {
  /// A rank is stored as the float whose bits are so much more, which leaves room for kMostScores.
  static constexpr std::uint32_t kFirstBits = 0x20000000;
  static constexpr std::int64_t kMostScores = 1 << 30;

  Problem p;
  std::int32_t size;     ///< Of an image's scores.
  double* sorted;        ///< The candidates' scores.
  double* spare;         ///< For a GPU's merges.
  std::int32_t* counts;  ///< Of the candidates.
  float* ranks;          ///< In place of the scores. NaN for one that is no candidate.
  float* kept;           ///< In place of the output's scores.
  float* thresholds;     ///< In place of the input of that name.

  Ranks(const Problem& problem, Workspace& workspace)
      : p(problem),
        size(static_cast<std::int32_t>(scores_per_image(p))),
        sorted(workspace.take<double>(p.batch * size)),
        spare(workspace.take<double>(p.batch * size)),
        counts(workspace.take<std::int32_t>(p.batch)),
        ranks(workspace.take<float>(p.batch * size)),
        kept(workspace.take<float>(p.batch * p.rules.max_output_boxes)),
        thresholds(workspace.take<float>(2)) {
    if (size > kMostScores) reject("scores", text("A*C at most ", kMostScores, " in float64"), size);
  }

  /// The problem that suppression is given.
  [[nodiscard]] Problem ranked() const {
    Problem inner = p;
    inner.scores = {ranks, DType::kFloat32, size, p.class_count, 1};
    inner.rules.score_threshold = -std::numeric_limits<float>::infinity();
    inner.rules.sigmoid = inner.rules.nan_first = false;
    if (p.thresholds != nullptr) inner.thresholds = thresholds;
    if (p.out.scores != nullptr) inner.out.scores = kept;
    return inner;
  }

  /// Scores are rounded to float32 for the comparison with this, since the threshold has been too.
  [[nodiscard]] PERCEPTOPS_SHARED float least_score() const {
    Problem rounded = p;
    rounded.scores.dtype = DType::kFloat32;
    return thresholds_of(rounded).score;
  }

  /// Reads the score, unless its anchor takes no part, and tells whether it is a candidate.
  [[nodiscard]] PERCEPTOPS_SHARED bool offers(const Candidate& candidate, float least, double& score) const {
    if (candidate.anchor >= anchors_of(p, candidate.image)) return false;
    score = static_cast<const double*>(p.scores.data)[offset_in(p.scores, candidate)] + 0.0;  // -0 becomes 0
    return static_cast<float>(score) >= least || (p.rules.nan_first && std::isnan(score));
  }

  /// `order` holds the image's sorted scores.
  PERCEPTOPS_SHARED void write_rank(const Candidate& candidate, float least, const double* order) const {
    double score = 0;
    const std::uint32_t bits = offers(candidate, least, score)
                                   ? kFirstBits + count_below(order, counts[candidate.image], score)
                                   : ~kSignBit;
    ranks[(candidate.image * p.anchor_count + candidate.anchor) * p.class_count + candidate.column] =
        float_from_bits(bits);
  }

  PERCEPTOPS_SHARED void write_thresholds() const {
    if (p.thresholds == nullptr) return;
    thresholds[0] = 0;
    thresholds[1] = static_cast<const float*>(p.thresholds)[1];
  }

  PERCEPTOPS_SHARED void write_score(std::int64_t row, const double* order) const {
    double score = 0;
    if (kept[row] != 0) score = order[bits_of(kept[row]) - kFirstBits];
    if (kept[row] != 0 && p.rules.sigmoid) score = shared_sigmoid(static_cast<float>(score));
    static_cast<double*>(p.out.scores)[row] = score;
  }
};

/// A device's steps before and after suppression.
struct Ranking {
  void (*rank)(const Ranks&, const Call&);
  void (*restore_scores)(const Ranks&, const Call&);
};

extern const Ranking kCpuRanking;
extern const Ranking kCudaRanking;

}  // namespace perceptops::nms
