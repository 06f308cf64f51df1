#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "reference/nms.h"
#include "support/random.h"

namespace perceptops::test::reference {
namespace {

template <class Real>
using CornersOf = std::array<Real, 4>;

/// NaN for boxes that share no area.
template <class Corners>
float iou(const Corners& a, const Corners& b) {
  const auto width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const auto height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  const auto shared = width * height;
  if (width <= 0 || height <= 0 || shared == 0) return kNan;
  return static_cast<float>(shared /
                            ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared));
}

template <class Real>
CornersOf<Real> corners_at(const Array& boxes, Index row) {
  CornersOf<Real> box{};
  for (int i = 0; i < 4; ++i) box[i] = static_cast<Real>(boxes[row * 4 + i]);
  return box;
}

template <class Corners>
Corners sorted(Corners box) {
  for (const int i : {0, 1}) {
    if (std::isnan(box[i]) || std::isnan(box[i + 2])) box[i] = box[i + 2] = kNan;
    if (box[i] > box[i + 2]) std::swap(box[i], box[i + 2]);
  }
  return box;
}

template <class Corners>
Corners apply_anchor(Corners box, Corners anchor, bool centered) {
  if (!centered) {
    box = sorted(box);
    anchor = sorted(anchor);
    return {box[0] + anchor[0], box[1] + anchor[1], box[2] + anchor[2], box[3] + anchor[3]};
  }
  for (const int i : {0, 1}) {
    box[i] = box[i] * anchor[i + 2] + anchor[i];
    box[i + 2] = static_cast<float>(std::exp(double{box[i + 2]})) * anchor[i + 2];
  }
  return box;
}

template <class Corners>
Corners from_center(const Corners& box) {
  return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
}

template <class Real>
class Suppression {
  using Corners = CornersOf<Real>;

 public:
  Suppression(const Attributes& attributes, const std::vector<Array>& in)
      : attributes_(attributes),
        boxes_(in[0]),
        scores_(in[1]),
        anchors_(in.size() > 2 && in[2].present() ? &in[2] : nullptr),
        thresholds_(in.size() > 3 && in[3].present() ? &in[3] : nullptr),
        labels_(in.size() > 4 && in[4].present() ? &in[4] : nullptr) {}

  [[nodiscard]] std::vector<Expected> run() const {
    const Index batch = scores_.shape[0];
    const Index limit = integer(attributes_, "max_output_boxes");
    const auto iou_threshold = threshold(1, "iou_threshold");
    const bool agnostic = integer(attributes_, "class_agnostic") != 0;
    const Index class_cap = integer(attributes_, "max_per_class");
    Array count(DType::kInt32, {batch, 1});
    Expected boxes(boxes_.dtype, {batch, limit, 4});
    Expected scores(scores_.dtype, {batch, limit});
    Array classes(DType::kInt32, {batch, limit});
    Array indices(DType::kInt32, {batch, limit});
    for (Index image = 0; image < batch; ++image) {
      std::map<Index, std::vector<Corners>> kept;
      std::map<Index, Index> class_sizes;
      Index found = 0;
      for (const auto& [negated_score, position] : candidates(image)) {
        const Index anchor = position / class_count_;
        const Index label = label_at(image, position);
        if (class_cap > 0 && class_sizes[label] == class_cap) continue;
        const Corners box = decode(image, anchor, position % class_count_);
        const Corners ordered = sorted(box);
        std::vector<Corners>& rivals = kept[agnostic ? 0 : label];
        if (std::ranges::any_of(rivals,
                                [&](const Corners& b) { return passes(iou(ordered, b), iou_threshold); })) {
          continue;
        }
        rivals.push_back(ordered);
        ++class_sizes[label];
        const Index row = image * limit + found;
        for (int i = 0; i < 4; ++i) boxes.set(row * 4 + i, box[i], slack_of(box, i));
        const double score = sigmoid_ ? 1 / (1 + std::exp(negated_score)) : -negated_score;
        scores.set(row, score, sigmoid_ ? (scores_.dtype == kF64 ? 32 : 4) * kEpsilon * score + 1e-38 : 0);
        classes.set(row, static_cast<double>(label));
        indices.set(row, static_cast<double>(anchor));
        if (++found == limit) break;
      }
      count.set(image, static_cast<double>(found));
    }
    return {Expected(count), boxes, scores, Expected(classes), Expected(indices)};
  }

 private:
  [[nodiscard]] bool passes(double value, double bound) const {
    return strict_ ? value > bound : value >= bound;
  }

  [[nodiscard]] Index label_at(Index image, Index position) const {
    return labels_ != nullptr ? static_cast<Index>((*labels_)[image * anchor_count_ + position])
                              : position % class_count_;
  }

  [[nodiscard]] float threshold(Index position, const char* name) const {
    return static_cast<float>(thresholds_ != nullptr ? (*thresholds_)[position] : number(attributes_, name));
  }

  [[nodiscard]] std::vector<std::pair<double, Index>> candidates(Index image) const {
    float lowest = threshold(0, "score_threshold");
    const bool any_score = lowest == -kInf;
    if (sigmoid_) lowest = static_cast<float>(lowest < 0 ? -kInf : std::log(double{lowest / (1 - lowest)}));
    if (scores_.dtype != kF64) lowest = rounded(scores_.dtype, lowest);
    const Index background = integer(attributes_, "background_class");
    const Index length = anchor_count_ * class_count_;
    std::vector<std::pair<double, Index>> order;
    for (Index i = 0; i < length; ++i) {
      const double score = scores_[image * length + i];
      if (any_score ? std::isnan(score) : !passes(static_cast<float>(score), lowest)) continue;
      if (background >= 0 && label_at(image, i) == background) continue;
      if (!best_class_only_ || order.empty() || order.back().second / class_count_ != i / class_count_) {
        order.emplace_back(-score, i);
      } else if (-score < order.back().first) {
        order.back() = {-score, i};
      }
    }
    std::ranges::sort(order);
    const Index cap = integer(attributes_, "max_candidates");
    if (cap > 0 && cap < std::ssize(order)) order.resize(cap);
    return order;
  }

  [[nodiscard]] Corners decode(Index image, Index anchor, Index label) const {
    const Index row = image * anchor_count_ + anchor;
    const bool per_class = boxes_.shape.rank() == 4 && boxes_.shape[2] > 1;
    Corners box = corners_at<Real>(boxes_, per_class ? row * class_count_ + label : row);
    if (anchors_ != nullptr) {
      box = apply_anchor(box, corners_at<Real>(*anchors_, anchors_->shape[0] > 1 ? row : anchor), centered_);
    }
    return centered_ ? from_center(box) : box;
  }

  /// Only exp() may differ from the kernels', and float64 that they decode in float32 near the origin.
  [[nodiscard]] double slack_of(const Corners& box, int i) const {
    if (std::is_same_v<Real, double> && (centered_ || anchors_ != nullptr)) {
      return 3e-5 * std::fmax(std::abs(box[2] - box[0]), std::abs(box[3] - box[1])) + 1e-38;
    }
    if (!centered_ || anchors_ == nullptr) return 0;
    return 4 * kEpsilon * (std::abs(double{box[i]}) + std::abs(double{box[i ^ 2]})) + 1e-38;
  }

  const Attributes& attributes_;
  const Array& boxes_;
  const Array& scores_;
  const Array* anchors_;
  const Array* thresholds_;
  const Array* labels_;
  bool strict_ = integer(attributes_, "strict") != 0;
  bool best_class_only_ = integer(attributes_, "best_class_only") != 0;
  Index anchor_count_ = scores_.shape[1];
  Index class_count_ = scores_.shape[2];
  bool sigmoid_ = integer(attributes_, "sigmoid") != 0;
  bool centered_ = integer(attributes_, "box_format") != 0;
};

}  // namespace

std::vector<Expected> nms(const Attributes& attributes, const std::vector<Array>& in) {
  const bool is_wide = in[0].dtype == kF64 || (in.size() > 2 && in[2].dtype == kF64);
  return is_wide ? Suppression<double>(attributes, in).run() : Suppression<float>(attributes, in).run();
}

}  // namespace perceptops::test::reference
