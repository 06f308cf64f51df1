#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "reference/rotated_boxes.h"

namespace perceptops::test::reference {
namespace rotated {
namespace {

struct Offer {
  double score;
  Index anchor;
  Index label;
  Index box;  ///< Where its row starts.
};

/// An attribute that only some of the operators have.
Index option(const Attributes& attributes, const char* name, Index otherwise = 0) {
  return attributes.contains(name) ? integer(attributes, name) : otherwise;
}

/// An image's candidates, best first.
std::vector<Offer> offers(const Attributes& attributes, const std::vector<Array>& in, Index image) {
  const Index anchors = in[1].shape[1];
  const Index classes = in[1].shape[2];
  const bool per_class = in[0].shape.rank() == 4 && in[0].shape[2] > 1;
  const Index used =
      in.size() > 2 && in[2].present() ? std::min(static_cast<Index>(in[2][image]), anchors) : anchors;
  const double lowest =
      rounded(in[1].dtype == kF64 ? kF32 : in[1].dtype, number(attributes, "score_threshold"));
  const Index background = integer(attributes, "background_class");
  std::vector<Offer> all;
  for (Index i = 0; i < used * classes; ++i) {
    const Index at = image * anchors * classes + i;
    const Offer offer{in[1][at], i / classes, in.size() > 3 ? static_cast<Index>(in[3][at]) : i % classes,
                      (per_class ? at : at / classes) * in[0].shape[in[0].shape.rank() - 1]};
    const auto score = static_cast<float>(offer.score);
    const bool passes = option(attributes, "strict") != 0 ? score > lowest : score >= lowest;
    if (!passes || (background >= 0 && offer.label == background)) continue;
    if (option(attributes, "best_class_only") == 0 || all.empty() || all.back().anchor != offer.anchor) {
      all.push_back(offer);
    } else if (offer.score > all.back().score) {
      all.back() = offer;
    }
  }
  std::ranges::sort(all, {},
                    [](const Offer& offer) { return std::tuple(-offer.score, offer.anchor, offer.label); });
  const Index class_cap = option(attributes, "max_candidates_per_class");
  std::map<Index, Index> seen;
  std::vector<Offer> taken;
  for (const Offer& offer : all) {
    if (class_cap <= 0 || seen[offer.label]++ < class_cap) taken.push_back(offer);
  }
  const Index cap = option(attributes, "max_candidates");
  if (cap > 0 && cap < std::ssize(taken)) taken.resize(cap);
  return taken;
}

/// Its cases keep their overlaps away from the threshold, so `strict` does not matter here.
std::vector<Offer> survivors(const Attributes& attributes, const std::vector<Array>& in, Index image) {
  const Index measure = option(attributes, "overlap");
  const bool agnostic = option(attributes, "class_agnostic") != 0;
  const Index class_cap = option(attributes, "max_per_class");
  const double threshold = number(attributes, "iou_threshold");
  std::vector<Offer> kept;
  std::vector<Offer> blockers;
  for (const Offer& offer : offers(attributes, in, image)) {
    if (std::ssize(kept) == integer(attributes, "max_output_boxes")) break;
    const bool stays = (class_cap == 0 || std::ranges::count(kept, offer.label, &Offer::label) < class_cap) &&
                       std::ranges::none_of(blockers, [&](const Offer& earlier) {
                         return (agnostic || earlier.label == offer.label) &&
                                rotated_overlap(in[0], earlier.box, in[0], offer.box, measure) >= threshold;
                       });
    if (stays) kept.push_back(offer);
    if (stays || option(attributes, "greedy", 1) == 0) blockers.push_back(offer);
  }
  return kept;
}

/// Count, boxes, scores, classes and indices, with the kept rows of `shown`.
std::vector<Expected> detections(const Attributes& attributes, const std::vector<Array>& in,
                                 const Array& shown) {
  const Index batch = in[1].shape[0];
  const Index limit = integer(attributes, "max_output_boxes");
  const Index width = shown.shape[shown.shape.rank() - 1];
  Array count(kI32, {batch, 1});
  Expected boxes(shown.dtype, {batch, limit, width});
  Expected scores(in[1].dtype, {batch, limit});
  Array classes(kI32, {batch, limit});
  Array indices(kI32, {batch, limit});
  for (Index image = 0; image < batch; ++image) {
    Index row = image * limit;
    for (const Offer& offer : survivors(attributes, in, image)) {
      count.set(image, count[image] + 1);
      for (Index i = 0; i < width; ++i) boxes.set(row * width + i, shown[offer.box + i]);
      scores.set(row, offer.score);
      classes.set(row, static_cast<double>(offer.label));
      indices.set(row++, static_cast<double>(offer.anchor));
    }
  }
  return {Expected(count), boxes, scores, Expected(classes), Expected(indices)};
}

}  // namespace
}  // namespace rotated

std::vector<Expected> nms_rotated(const Attributes& attributes, const std::vector<Array>& in) {
  return rotated::detections(attributes, in, in[0]);
}

std::vector<Expected> mmcv_rotated_nms(const Attributes& attributes, const std::vector<Array>& in) {
  const Index boxes = in[1].size();
  std::vector<Array> batched{in[0], in[1]};
  batched[0].shape = {1, boxes, 5};
  batched[1].shape = {1, boxes, 1};
  if (in.size() > 2) batched.insert(batched.end(), {Array(), in[2]});
  const Attributes all{{"iou_threshold", attributes.at("iou_threshold")},
                       {"score_threshold", {-HUGE_VAL}},
                       {"max_output_boxes", {static_cast<double>(boxes)}},
                       {"background_class", {-1}}};
  const std::vector<rotated::Offer> kept = rotated::survivors(all, batched, 0);
  return {
      Expected(Array::of(kI32, {1}, {static_cast<double>(kept.size())})),
      Expected(Array(kI64, {boxes}, [&](Index i) { return i < std::ssize(kept) ? kept[i].anchor : -1; }))};
}

std::vector<Expected> efficient_rotated_nms(const Attributes& attributes, const std::vector<Array>& in) {
  const Array& given = in[0];
  const bool centered = integer(attributes, "box_format") != 0;
  const Array other_form(centered ? given.dtype : kF32, given.shape, [&](Index i) {
    if (i % 5 == 4) return given[i];
    const double first = given[i - i % 5 + i % 5 % 2];
    const double second = given[i - i % 5 + i % 5 % 2 + 2];
    if (centered) return i % 5 < 2 ? first - second / 2 : first + second / 2;
    return i % 5 < 2 ? (first + second) / 2 : std::abs(second - first);
  });
  Attributes probiou = attributes;
  probiou["overlap"] = {2};
  return rotated::detections(probiou, {centered ? given : other_form, in[1]}, centered ? other_form : given);
}

std::vector<Expected> mmdeploy_rotated_nms(const Attributes& attributes, const std::vector<Array>& in) {
  const Index batch = in[1].shape[0];
  const Index limit = integer(attributes, "max_output_boxes");
  const bool clips = integer(attributes, "clip_boxes") != 0;
  Attributes strict = attributes;
  strict["strict"] = {1};
  Expected dets(in[0].dtype, {batch, limit, 6});
  Array labels(kI32, {batch, limit}, [](Index) { return -1; });
  for (Index image = 0; image < batch; ++image) {
    Index row = image * limit;
    for (const rotated::Offer& offer : rotated::survivors(strict, in, image)) {
      for (Index i = 0; i < 5; ++i) {
        dets.set(row * 6 + i, clips ? std::clamp(in[0][offer.box + i], 0.0, 1.0) : in[0][offer.box + i]);
      }
      dets.set(row * 6 + 5, offer.score);
      labels.set(row++, static_cast<double>(offer.label));
    }
  }
  return {dets, Expected(labels)};
}

}  // namespace perceptops::test::reference
