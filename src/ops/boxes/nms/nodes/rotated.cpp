#include "ops/boxes/iou/op_parts.h"
#include "ops/boxes/nms/float64/backends.h"
#include "ops/boxes/nms/nodes/mmdeploy.h"
#include "perceptops/nms.h"
#include "perceptops/rotated_nms.h"

namespace perceptops {
namespace rotated_nms {
namespace {

using rotated::kFlatWidth;

constexpr Presence kOptional = Presence::kOptional;
constexpr std::int64_t kMaxWidth = 1 << 16;

struct SharedBackends {
  static constexpr auto* kCpu = &kCpuForAllTypes;
  static constexpr auto* kCuda = &kCudaForAllTypes;
};

}  // namespace

struct Description : SharedBackends {
  using Op = RotatedNms;
  static constexpr std::string_view kName = "nms_rotated";
  static constexpr std::tuple kFields{Field{"score_threshold", &Op::score_threshold},
                                      Field{"iou_threshold", &Op::iou_threshold},
                                      Field{"max_output_boxes", &Op::max_output_boxes},
                                      Field{"max_candidates", &Op::max_candidates},
                                      Field{"max_per_class", &Op::max_per_class},
                                      Field{"background_class", &Op::background_class},
                                      Field{"class_agnostic", &Op::class_agnostic},
                                      Field{"best_class_only", &Op::best_class_only},
                                      Field{"sigmoid", &Op::sigmoid},
                                      Field{"strict", &Op::strict},
                                      Field{"greedy", &Op::greedy},
                                      Field{"overlap", &Op::overlap, 0, rotated::kNmsOverlapNames}};

  static Signature signature() {
    return {{{.name = "boxes", .types = {DType::kFloat32, DType::kFloat64}, .like = 1, .strided = true},
             {.name = "scores", .types = all_float_types(), .strided = true},
             {.name = "num_boxes", .types = {DType::kInt32}, .presence = kOptional, .strided = true},
             {.name = "labels",
              .types = {DType::kInt32, DType::kFloat32, DType::kInt64},
              .presence = kOptional,
              .strided = true}},
            nms::detections_ports(0, 1)};
  }

  static std::vector<Node> nodes() {
    Node node{.name = "PerceptopsRotatedNMS",
              .inputs = {{"boxes"}, {"scores"}, {"num_boxes", kOptional}, {"labels", kOptional}},
              .output_count = 5};
    std::apply([&](const auto&... field) { node.attributes = {{field.name, field.name, kOptional}...}; },
               kFields);
    return {node};
  }

  static nms::Rules rules_of(const Op& op) {
    return {.score_threshold = op.score_threshold,
            .iou_threshold = op.iou_threshold,
            .max_output_boxes = op.max_output_boxes,
            .max_candidates = op.max_candidates,
            .max_per_class = op.max_per_class,
            .background_class = op.background_class,
            .class_agnostic = op.class_agnostic,
            .sigmoid = op.sigmoid,
            .best_class_only = op.best_class_only,
            .strict = op.strict,
            .greedy = op.greedy};
  }

  static void check(const Op& op) {
    nms::check_rules(rules_of(op));
    rotated::check_overlap(op.overlap, rotated::kNmsOverlapNames);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& boxes = in[0];
    const Argument& scores = in[1];
    nms::expect_scores(scores);
    if (boxes.rank() != 4) boxes.expect_rank(3, "[B,A,W], [B,A,1,W] or [B,A,C,W]");
    const Dim& width = boxes[boxes.rank() - 1];
    rotated::expect_rows(boxes, op.overlap);
    boxes.expect_at_most(width, kMaxWidth, "W");
    nms::expect_boxes(boxes, scores, width);
    if (in[2].present) in[2].expect_shape({scores[0]}, "[B]");
    nms::expect_labels(in[3], scores);
    return nms::detections_shapes(scores[0], op.max_output_boxes, width);
  }

  static Task problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    nms::Problem p = nms::problem_of(rules_of(op), in[0], in[1]);
    p.num_boxes = nms::view_of(in[2]);
    p.labels = nms::view_of(in[3]);
    p.out = nms::detections_form(out, in[0].shape[in[0].shape.rank() - 1]);
    return {p, {.overlap = op.overlap}};
  }
};

namespace {

struct Efficient : RotatedNms {
  BoxFormat box_format = BoxFormat::kCorners;
};

/// TensorRT-YOLO's node.
struct EfficientDescription : SharedBackends {
  using Op = Efficient;
  static constexpr std::string_view kName = "efficient_rotated_nms";
  static constexpr bool kInternal = true;
  static constexpr std::tuple kFields{Field<Op, float>{"score_threshold", &Op::score_threshold},
                                      Field<Op, float>{"iou_threshold", &Op::iou_threshold},
                                      Field<Op, std::int32_t>{"max_output_boxes", &Op::max_output_boxes},
                                      Field<Op, std::int32_t>{"max_candidates", &Op::max_candidates},
                                      Field<Op, std::int32_t>{"background_class", &Op::background_class},
                                      Field<Op, bool>{"class_agnostic", &Op::class_agnostic},
                                      Field<Op, bool>{"sigmoid", &Op::sigmoid},
                                      Field{"box_format", &Op::box_format}};

  static Signature signature() { return {nms::batched_ports(), nms::detections_ports(0, 1)}; }

  static std::vector<Node> nodes() {
    return {{.name = "EfficientRotatedNMS_TRT",
             .inputs = {{"boxes"}, {"scores"}},
             .output_count = 4,
             .attributes = {{"score_threshold", "score_threshold"},
                            {"iou_threshold", "iou_threshold"},
                            {"max_output_boxes", "max_output_boxes"},
                            {"background_class", "background_class"},
                            {"score_activation", "sigmoid"},
                            {"class_agnostic", "class_agnostic", kOptional},
                            {"box_coding", "box_format"},
                            {"max_candidates", "max_candidates", kOptional}},
             .presets = {{"max_candidates", {5000}}}}};
  }

  static void check(const Op& op) { Description::check(op); }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    nms::expect_scores(in[1]);
    nms::expect_boxes(in[0], in[1], kFlatWidth);
    return nms::detections_shapes(in[1][0], op.max_output_boxes, kFlatWidth);
  }

  static Task problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    nms::Problem p = nms::problem_of(Description::rules_of(op), in[0], in[1]);
    p.out = nms::detections_form(out, kFlatWidth);
    return {p,
            {.overlap = Overlap::kProbIou,
             .reads_corners = op.box_format == BoxFormat::kCorners,
             .writes_corners = true}};
  }
};

struct MmdeployDescription : SharedBackends {
  using Op = nms::Batched;
  static constexpr std::string_view kName = "mmdeploy_rotated_nms";
  static constexpr bool kInternal = true;
  static constexpr auto kFields = nms::batched_fields<Op>();

  static Signature signature() { return {nms::batched_ports(), nms::mmdeploy_ports()}; }

  static std::vector<Node> nodes() { return {nms::mmdeploy_node("TRTBatchedRotatedNMS")}; }

  static void check(const Op& op) { nms::check_batched(op); }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    nms::expect_batched_inputs(op, in, kFlatWidth);
    return {{in[1][0], op.max_output_boxes, kFlatWidth + 1}, {in[1][0], op.max_output_boxes}};
  }

  static Task problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    nms::Problem p = nms::batched_problem(op, in);
    p.out = nms::mmdeploy_form(out, kFlatWidth);
    return {p, {.clips = op.clip_boxes}};
  }
};

}  // namespace

}  // namespace rotated_nms

PERCEPTOPS_OPERATORS(rotated_nms::Description, rotated_nms::EfficientDescription,
                     rotated_nms::MmdeployDescription);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(rotated_nms::Description);

}  // namespace perceptops
