// The kinds of suppression that answer with indices alone: ONNX's, torchvision's and mmcv's.

#include <limits>

#include "ops/boxes/nms/float64/backends.h"
#include "ops/boxes/nms/op_parts.h"

namespace perceptops {
namespace nms {
namespace {

constexpr float kNoThreshold = -std::numeric_limits<float>::infinity();

std::vector<Port> indices_ports() {
  return {{.name = "count", .types = {DType::kInt32}}, {.name = "indices", .types = {DType::kInt64}}};
}

Form indices_form(std::span<const Output> out) {
  return {.class_type = DType::kNone,
          .index_type = DType::kInt64,
          .padding = -1,
          .count = static_cast<std::int32_t*>(out[0].data),
          .indices = out[1].data};
}

struct OnnxNms {
  std::int32_t max_output_boxes_per_class = 0;  ///< 0 for as many as there are anchors.
  float iou_threshold = 0;
  float score_threshold = kNoThreshold;
  BoxFormat box_format = BoxFormat::kCorners;
};

/// ONNX's classes never meet, not even in the output, so each is an image of its own.
struct OnnxDescription {
  using Op = OnnxNms;
  static constexpr std::string_view kName = "onnx_nms";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{Field{"max_output_boxes_per_class", &Op::max_output_boxes_per_class},
                                      Field{"iou_threshold", &Op::iou_threshold},
                                      Field{"score_threshold", &Op::score_threshold},
                                      Field{"box_format", &Op::box_format}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    Port thresholds = thresholds_port();
    thresholds.like = 1;  // A conversion of the model to float16 spares no input of ours.
    return {{{.name = "boxes", .types = {DType::kFloat32}, .like = 1},
             {.name = "scores", .types = float_types()},
             thresholds},
            indices_ports()};
  }

  static std::vector<Node> nodes() {
    constexpr Presence kOptional = Presence::kOptional;
    return {{.name = "PerceptopsOnnxNMS",
             .inputs = {{"boxes"}, {"scores"}, {"thresholds", kOptional}},
             .output_count = 2,
             .attributes = {{"max_output_boxes_per_class", "max_output_boxes_per_class", kOptional},
                            {"iou_threshold", "iou_threshold", kOptional},
                            {"score_threshold", "score_threshold", kOptional},
                            {"center_point_box", "box_format", kOptional}}}};
  }

  static void check(const Op& op) {
    expect_between("max_output_boxes_per_class", op.max_output_boxes_per_class, 0, kMaxOutputBoxes);
    check_thresholds(op.score_threshold, op.iou_threshold);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& scores = in[1];
    scores.expect_rank(3, "[B,C,A]");
    scores.expect_at_most(scores[2], kMaxIndexed, "A");
    for (const Dim& size : {scores[1], scores[0] * scores[1]})
      scores.expect_at_most(size, kMaxIndexed, "B*C");
    in[0].expect_shape({scores[0], scores[2], 4}, "[B,A,4]");
    if (in[2].present) in[2].expect_shape({2}, "[score, IoU]");
    const Dim kept = op.max_output_boxes_per_class > 0 ? Dim(op.max_output_boxes_per_class) : scores[2];
    return {{scores[0], scores[1]}, {scores[0], scores[1], kept}};
  }

  static Task<Upright> problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const Shape& shape = in[1].shape;
    const auto anchors = static_cast<std::int32_t>(shape[2]);
    Problem p = problem_of(
        {.score_threshold = strict_threshold(in[1].dtype, op.score_threshold),
         .iou_threshold = op.iou_threshold,
         .max_output_boxes = op.max_output_boxes_per_class > 0 ? op.max_output_boxes_per_class : anchors,
         .strict = true},
        in[0], {in[1].data, in[1].dtype, {shape[0] * shape[1], anchors, 1}});
    p.images_per_boxes = static_cast<std::int32_t>(shape[1]);
    p.thresholds = in[2].data;
    if (in[2].present()) p.thresholds_type = in[2].dtype;
    p.out = indices_form(out);
    // ONNX Runtime sorts corners, but takes a negative size for no area.
    return {p, {.format = op.box_format, .sorts_corners = op.box_format == BoxFormat::kCorners}};
  }
};

struct StandIn {
  float iou_threshold = 0.5F;
};

/// What the stand-ins for other libraries' functions share: a score for each box, and no limit on the boxes
/// that stay. Every tensor may have a batch axis in front.
template <int kWidth>
struct StandInDescription {
  using Op = StandIn;
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{Field{"iou_threshold", &Op::iou_threshold}};

  static Signature signature() {
    return {{{.name = "boxes", .types = all_float_types(), .strided = true},
             {.name = "scores", .types = all_float_types(), .strided = true},
             {.name = "idxs",
              .types = {DType::kInt32, DType::kFloat32, DType::kInt64},
              .presence = Presence::kOptional,
              .strided = true}},
            indices_ports()};
  }

  static Node node(std::string_view name) {
    return {.name = name,
            .inputs = {{"boxes"}, {"scores"}, {"idxs", Presence::kOptional}},
            .output_count = 2,
            .attributes = {{"iou_threshold", "iou_threshold"}}};
  }

  static void check(const Op& op) { check_thresholds(kNoThreshold, op.iou_threshold); }

  static std::vector<SymbolicShape> shapes(const Op& /*op*/, std::span<const Argument> in) {
    const Argument& boxes = in[0];
    if (boxes.rank() != 3) boxes.expect_rank(2, text("[N,", kWidth, "]"));
    if (!boxes[boxes.rank() - 1].may_equal(kWidth)) boxes.reject_shape(text("shape [N,", kWidth, "]"));
    const SymbolicShape rows(boxes.shape.begin(), boxes.shape.end() - 1);
    for (const Dim& size : rows) boxes.expect_at_most(size, kMaxIndexed, "N");
    in[1].expect_shape(rows, "[N]");
    if (in[2].present) in[2].expect_shape(rows, "[N]");
    return {{boxes.rank() == 3 ? boxes[0] : Dim(1)}, rows};
  }

  static Problem problem_without_geometry(const Op& op, std::span<const Input> in,
                                          std::span<const Output> out) {
    const int axis = in[1].shape.rank() - 1;
    const auto view = [axis](const Input& tensor) {
      if (!tensor.present()) return View{};
      const Shape strides = strides_of(tensor);
      return View{.data = tensor.data,
                  .dtype = tensor.dtype,
                  .image_step = axis > 0 ? strides[0] : 0,
                  .anchor_step = strides[axis],
                  .value_step = strides[strides.rank() - 1]};
    };
    const auto count = static_cast<std::int32_t>(in[1].shape[axis]);
    Problem p{.rules = {.score_threshold = kNoThreshold,
                        .iou_threshold = op.iou_threshold,
                        .max_output_boxes = count,
                        .strict = true},
              .batch = axis > 0 ? in[1].shape[0] : 1,
              .anchor_count = count,
              .class_count = 1,
              .boxes = view(in[0]),
              .scores = view(in[1]),
              .labels = view(in[2]),
              .out = indices_form(out)};
    p.out.box_width = kWidth;
    return p;
  }
};

/// A NaN score is the best, as torch.sort has it. Classes in float32 are told apart by their bits.
struct TorchvisionDescription : StandInDescription<4> {
  static constexpr std::string_view kName = "torchvision_nms";
  static constexpr auto* kCpu = &kCpuForAllTypes;
  static constexpr auto* kCuda = &kCudaForAllTypes;

  static std::vector<Node> nodes() { return {node("PerceptopsTorchvisionNMS")}; }

  static Task<Upright> problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    Problem p = problem_without_geometry(op, in, out);
    p.rules.nan_first = true;
    if (p.labels.dtype == DType::kFloat32) p.labels.dtype = DType::kInt32;
    return {p, {.sorts_corners = false}};
  }
};

struct MmcvDescription : StandInDescription<rotated::kFlatWidth> {
  static constexpr std::string_view kName = "mmcv_rotated_nms";
  static constexpr auto* kCpu = &rotated_nms::kCpuForAllTypes;
  static constexpr auto* kCuda = &rotated_nms::kCudaForAllTypes;

  static std::vector<Node> nodes() { return {node("PerceptopsMmcvRotatedNMS")}; }

  static rotated_nms::Task problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    return {problem_without_geometry(op, in, out)};
  }
};

}  // namespace

}  // namespace nms

PERCEPTOPS_OPERATORS(nms::OnnxDescription, nms::TorchvisionDescription, nms::MmcvDescription);

}  // namespace perceptops
