// These go class by class, as the nodes' makers describe them.

#include "reference/nms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "support/random.h"

namespace perceptops::test::reference {
namespace by_class {
namespace {

struct Entry {
  double score;
  Index anchor;
  Index label;
  std::array<float, 4> box;
};

bool ranks_before(const Entry& a, const Entry& b) {
  if (std::isnan(a.score) != std::isnan(b.score)) return std::isnan(a.score);
  if (a.score != b.score && !std::isnan(a.score)) return a.score > b.score;
  return std::pair{a.anchor, a.label} < std::pair{b.anchor, b.label};
}

std::array<float, 4> box_at(const Array& boxes, Index row) {
  std::array<float, 4> box{};
  for (int i = 0; i < 4; ++i) box[i] = static_cast<float>(boxes[row * 4 + i]);
  return box;
}

struct Measure {
  float iou_threshold;
  bool sorts_corners;
  float side_margin = 0;
  float shared_margin = 0;

  [[nodiscard]] bool removes(std::array<float, 4> a, std::array<float, 4> b) const {
    float shared = 1;
    float area_a = 1;
    float area_b = 1;
    for (const int i : {0, 1}) {
      if (sorts_corners && a[i] > a[i + 2]) std::swap(a[i], a[i + 2]);
      if (sorts_corners && b[i] > b[i + 2]) std::swap(b[i], b[i + 2]);
      const float common = std::min(a[i + 2], b[i + 2]) - std::max(a[i], b[i]);
      if (common < 0) return false;
      shared *= common + shared_margin;
      area_a *= a[i + 2] - a[i] + side_margin;
      area_b *= b[i + 2] - b[i] + side_margin;
    }
    return shared / (area_a + area_b - shared) > iou_threshold;
  }

  /// Of one class's best `most`, or all for 0.
  [[nodiscard]] std::vector<Entry> survivors(std::vector<Entry> entries, Index most = 0) const {
    std::ranges::sort(entries, ranks_before);
    if (most > 0 && most < std::ssize(entries)) entries.resize(most);
    std::vector<Entry> kept;
    for (const Entry& entry : entries) {
      if (std::ranges::none_of(kept, [&](const Entry& earlier) { return removes(earlier.box, entry.box); })) {
        kept.push_back(entry);
      }
    }
    return kept;
  }
};

float single(const Attributes& attributes, const char* name) {
  return static_cast<float>(number(attributes, name));
}

/// An image's K rows, with the class -1 where they are padding.
std::vector<Entry> batched(const Attributes& attributes, const std::vector<Array>& in, Index image,
                           const Measure& measure) {
  const Index anchors = in[1].shape[1];
  const Index classes = in[1].shape[2];
  const bool per_class = in[0].shape.rank() == 4 && in[0].shape[2] > 1;
  std::vector<Entry> all;
  for (Index label = 0; label < classes; ++label) {
    std::vector<Entry> entries;
    for (Index anchor = 0; anchor < anchors && label != integer(attributes, "background_class"); ++anchor) {
      const Index at = (image * anchors + anchor) * classes + label;
      if (in[1][at] > single(attributes, "score_threshold")) {
        entries.push_back({in[1][at], anchor, label, box_at(in[0], per_class ? at : at / classes)});
      }
    }
    std::ranges::copy(measure.survivors(entries, integer(attributes, "max_candidates_per_class")),
                      std::back_inserter(all));
  }
  std::ranges::sort(all, ranks_before);
  all.resize(integer(attributes, "max_output_boxes"), {0, -1, -1, {}});
  for (Entry& entry : all) {
    if (integer(attributes, "clip_boxes") == 0) break;
    for (float& value : entry.box) value = std::clamp(value, 0.0F, 1.0F);
  }
  return all;
}

/// Writes one row of a count and of indices that are already padded.
void list_anchors(const std::vector<Entry>& kept, Index row, Array& count, Array& indices) {
  const Index limit = indices.shape[indices.shape.rank() - 1];
  const Index found = std::min(std::ssize(kept), limit);
  count.set(row, static_cast<double>(found));
  for (Index i = 0; i < found; ++i) indices.set(row * limit + i, static_cast<double>(kept[i].anchor));
}

double padding(Index /*index*/) { return -1; }

}  // namespace
}  // namespace by_class

std::vector<Expected> head_nms(const Attributes& attributes, const std::vector<Array>& in) {
  const Array& head = in[0];
  const bool last = integer(attributes, "channels_last") != 0;
  const Index anchors = head.shape[last ? 1 : 2];
  const Index channels = head.shape[last ? 2 : 1];
  const auto part = [&](Index first, Index count) {
    return Array(head.dtype, {head.shape[0], anchors, count}, [&](Index i) {
      const Index channel = first + i % count;
      const Index anchor = i / count % anchors;
      return head[i / count / anchors * anchors * channels +
                  (last ? anchor * channels + channel : channel * anchors + anchor)];
    });
  };
  const Index classes = integer(attributes, "num_classes");
  return nms(
      attributes,
      {part(0, 4), part(4, classes > 0 ? classes : channels - 4), {}, in.size() > 1 ? in[1] : Array{}});
}

std::vector<Expected> nvidia_batched_nms(const Attributes& attributes, const std::vector<Array>& in) {
  const Index batch = in[1].shape[0];
  const Index limit = integer(attributes, "max_output_boxes");
  const float margin = 1 - by_class::single(attributes, "normalized");
  const by_class::Measure measure{by_class::single(attributes, "iou_threshold"), true, margin,
                                  margin * by_class::single(attributes, "caffe_semantics")};
  Array count(kI32, {batch, 1});
  Expected boxes(in[0].dtype, {batch, limit, 4});
  Expected scores(in[1].dtype, {batch, limit});
  Expected classes(in[0].dtype, {batch, limit});
  for (Index image = 0, row = 0; image < batch; ++image) {
    for (const by_class::Entry& entry : by_class::batched(attributes, in, image, measure)) {
      if (entry.label >= 0) count.set(image, count[image] + 1);
      for (int i = 0; i < 4; ++i) boxes.set(row * 4 + i, entry.box[i]);
      scores.set(row, entry.score);
      classes.set(row++, static_cast<double>(entry.label));
    }
  }
  return {Expected(count), boxes, scores, classes};
}

std::vector<Expected> mmdeploy_batched_nms(const Attributes& attributes, const std::vector<Array>& in) {
  const Index batch = in[1].shape[0];
  const Index limit = integer(attributes, "max_output_boxes");
  const Index class_step = in[0].shape.rank() == 4 && in[0].shape[2] > 1 ? in[1].shape[1] : 0;
  const by_class::Measure measure{by_class::single(attributes, "iou_threshold"), false};
  Expected dets(in[0].dtype, {batch, limit, 5});
  Array labels(kI32, {batch, limit});
  Array indices(kI32, {batch, limit});
  for (Index image = 0, row = 0; image < batch; ++image) {
    for (const by_class::Entry& entry : by_class::batched(attributes, in, image, measure)) {
      for (int i = 0; i < 4; ++i) dets.set(row * 5 + i, entry.box[i]);
      dets.set(row * 5 + 4, entry.score);
      labels.set(row, static_cast<double>(entry.label));
      indices.set(row++, static_cast<double>(entry.label < 0 ? -1 : entry.label * class_step + entry.anchor));
    }
  }
  return {dets, Expected(labels), Expected(indices)};
}

std::vector<Expected> onnx_nms(const Attributes& attributes, const std::vector<Array>& in) {
  const Shape& shape = in[1].shape;
  const Index limit = integer(attributes, "max_output_boxes_per_class");
  const bool centered = integer(attributes, "box_format") != 0;
  const float lowest = by_class::single(attributes, "score_threshold");
  const by_class::Measure measure{by_class::single(attributes, "iou_threshold"), !centered};
  Array count(kI32, {shape[0], shape[1]});
  Array indices(kI64, {shape[0], shape[1], limit > 0 ? limit : shape[2]}, by_class::padding);
  for (Index row = 0; row < count.size(); ++row) {
    std::vector<by_class::Entry> entries;
    for (Index anchor = 0; anchor < shape[2]; ++anchor) {
      const double score = in[1][row * shape[2] + anchor];
      auto box = by_class::box_at(in[0], row / shape[1] * shape[2] + anchor);
      if (centered)
        box = {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
      if (score > lowest || (lowest == -kInf && score == lowest)) entries.push_back({score, anchor, 0, box});
    }
    by_class::list_anchors(measure.survivors(entries), row, count, indices);
  }
  return {Expected(count), Expected(indices)};
}

std::vector<Expected> torchvision_nms(const Attributes& attributes, const std::vector<Array>& in) {
  std::map<double, std::vector<by_class::Entry>> classes;
  for (Index i = 0; i < in[1].size(); ++i) {
    classes[in.size() > 2 && in[2].present() ? in[2][i] : 0].push_back(
        {in[1][i], i, 0, by_class::box_at(in[0], i)});
  }
  const by_class::Measure measure{by_class::single(attributes, "iou_threshold"), false};
  std::vector<by_class::Entry> all;
  for (const auto& [label, entries] : classes)
    std::ranges::copy(measure.survivors(entries), std::back_inserter(all));
  std::ranges::sort(all, by_class::ranks_before);
  Array count(kI32, {1});
  Array indices(kI64, in[1].shape, by_class::padding);
  by_class::list_anchors(all, 0, count, indices);
  return {Expected(count), Expected(indices)};
}

}  // namespace perceptops::test::reference
