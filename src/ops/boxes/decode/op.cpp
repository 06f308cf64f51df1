#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>

#include "core/description.h"
#include "core/ordered_key.h"
#include "ops/boxes/decode/problem.h"
#include "perceptops/decode_boxes_3d.h"

namespace perceptops {
namespace decode_boxes {

namespace {

/// The lowest logit whose correctly rounded score reaches the threshold, by bisection over all floats.
/// Kernels then compare logits, which is exact and needs no exp().
float lowest_passing_logit(float threshold) {
  const auto value_of = [](std::uint32_t key) {
    return float_from_bits(key >= kSignBit ? key - kSignBit : (kSignBit - key) | kSignBit);
  };
  const auto passes = [&](std::uint32_t key) {
    return static_cast<float>(1 / (1 + std::exp(-double{value_of(key)}))) >= threshold;
  };
  std::uint32_t low = ordered_key(-std::numeric_limits<float>::infinity());
  std::uint32_t high = ordered_key(std::numeric_limits<float>::infinity());
  if (!passes(high)) return std::numeric_limits<float>::quiet_NaN();
  while (low < high) {
    const std::uint32_t middle = std::midpoint(low, high);
    if (passes(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return value_of(low);
}

float step_between(float first, float last, std::int64_t count) {
  return count > 1 ? (last - first) / static_cast<float>(count - 1) : 0;
}

}  // namespace

struct Description {
  using Op = DecodeBoxes3d;
  static constexpr std::string_view kName = "decode_boxes_3d";
  static constexpr std::tuple kFields{Field{"point_cloud_range", &Op::point_cloud_range},
                                      Field{"anchors", &Op::anchors},
                                      Field{"anchor_bottom_height", &Op::anchor_bottom_height},
                                      Field{"score_threshold", &Op::score_threshold},
                                      Field{"dir_offset", &Op::dir_offset},
                                      Field{"dir_limit_offset", &Op::dir_limit_offset},
                                      Field{"num_dir_bins", &Op::num_dir_bins}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static constexpr std::int64_t kMaxRows = 1 << 30;

  static Signature signature() {
    return {{{.name = "class_logits", .types = {DType::kFloat32}},
             {.name = "deltas", .types = {DType::kFloat32}},
             {.name = "direction_logits", .types = {DType::kFloat32}}},
            {{.name = "boxes", .types = {DType::kFloat32}}, {.name = "count", .types = {DType::kInt32}}}};
  }

  static std::vector<Node> nodes() {
    return {{.name = "DecodeBbox3DPlugin",
             .inputs = {{"class_logits"}, {"deltas"}, {"direction_logits"}},
             .output_count = 2,
             .attributes = {{"point_cloud_range", "point_cloud_range"},
                            {"anchors", "anchors"},
                            {"anchor_bottom_height", "anchor_bottom_height"},
                            {"dir_offset", "dir_offset", Presence::kOptional},
                            {"dir_limit_offset", "dir_limit_offset", Presence::kOptional},
                            {"num_dir_bins", "num_dir_bins", Presence::kOptional},
                            {"score_thresh", "score_threshold", Presence::kOptional}}}};
  }

  static void check(const Op& op) {
    const std::size_t classes = op.anchor_bottom_height.size();
    if (classes < 1 || classes > kMaxClasses) {
      reject("anchor_bottom_height", text("one value for each of 1 to ", kMaxClasses, " classes"), classes);
    }
    if (op.anchors.size() != classes * 8) {
      reject("anchors", text(classes * 8, " values: two anchors of four for each of ", classes, " classes"),
             op.anchors.size());
    }
    expect_finite("point_cloud_range", op.point_cloud_range);
    expect_finite("anchors", op.anchors);
    expect_finite("anchor_bottom_height", op.anchor_bottom_height);
    expect_finite("score_threshold", {&op.score_threshold, 1});
    expect_finite("dir_offset", {&op.dir_offset, 1});
    expect_finite("dir_limit_offset", {&op.dir_limit_offset, 1});
    expect_between("num_dir_bins", op.num_dir_bins, 1, kMaxIndexed);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& logits = in[0];
    logits.expect_rank(4, "[N,H,W,A*K]");
    const Dim batch = logits[0];
    const Dim height = logits[1];
    const Dim width = logits[2];
    const std::int64_t classes = std::ssize(op.anchor_bottom_height);
    const std::int64_t anchors = 2 * classes;
    logits.expect_shape({batch, height, width, anchors * classes}, "[N,H,W,A*K]");
    in[1].expect_shape({batch, height, width, anchors * 7}, "[N,H,W,A*7]");
    in[2].expect_shape({batch, height, width, anchors * 2}, "[N,H,W,A*2]");
    const Dim rows = height * width * anchors;
    for (const Dim& size : {batch, height, width, rows}) logits.expect_at_most(size, kMaxRows, "N and H*W*A");
    return {{batch, rows, kBoxValues}, {batch}};
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const Shape& shape = in[0].shape;
    const auto& range = op.point_cloud_range;
    const auto classes = static_cast<std::int32_t>(op.anchor_bottom_height.size());
    Problem p{.batch = shape[0],
              .height = static_cast<std::int32_t>(shape[1]),
              .width = static_cast<std::int32_t>(shape[2]),
              .class_count = classes,
              .rows = static_cast<std::int32_t>(shape[1] * shape[2] * 2 * classes),
              .x_first = range[0],
              .x_step = step_between(range[0], range[3], shape[2]),
              .y_first = range[1],
              .y_step = step_between(range[1], range[4], shape[1]),
              .min_logit = lowest_passing_logit(op.score_threshold),
              .dir_offset = op.dir_offset,
              .dir_limit_offset = op.dir_limit_offset,
              .dir_period = static_cast<float>(2 * std::numbers::pi / op.num_dir_bins),
              .anchors = {},
              .bottom_heights = {},
              .logits = static_cast<const float*>(in[0].data),
              .deltas = static_cast<const float*>(in[1].data),
              .directions = static_cast<const float*>(in[2].data),
              .boxes = static_cast<float*>(out[0].data),
              .count = static_cast<std::int32_t*>(out[1].data)};
    std::memcpy(p.anchors, op.anchors.data(), op.anchors.size() * sizeof(float));
    std::ranges::copy(op.anchor_bottom_height, p.bottom_heights);
    return p;
  }
};

}  // namespace decode_boxes

PERCEPTOPS_OPERATORS(decode_boxes::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(decode_boxes::Description);

}  // namespace perceptops
