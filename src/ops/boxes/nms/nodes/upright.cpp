#include "ops/boxes/nms/float64/backends.h"
#include "ops/boxes/nms/op_parts.h"

namespace perceptops {
namespace nms {
namespace {

constexpr Presence kOptional = Presence::kOptional;

Rules rules_of(const Nms& op) {
  return {.score_threshold = op.score_threshold,
          .iou_threshold = op.iou_threshold,
          .max_output_boxes = op.max_output_boxes,
          .max_candidates = op.max_candidates,
          .max_per_class = op.max_per_class,
          .background_class = op.background_class,
          .class_agnostic = op.class_agnostic,
          .sigmoid = op.sigmoid,
          .best_class_only = op.best_class_only,
          .strict = op.strict};
}

/// For Nms, or a struct that extends it.
template <class Op>
constexpr auto fields_of() {
  const auto field = []<class Member>(std::string_view name, Member Nms::* member, int added = 0) {
    return Field<Op, Member>{name, member, added};
  };
  return std::tuple{field("score_threshold", &Nms::score_threshold),
                    field("iou_threshold", &Nms::iou_threshold),
                    field("max_output_boxes", &Nms::max_output_boxes),
                    field("max_candidates", &Nms::max_candidates),
                    field("background_class", &Nms::background_class),
                    field("class_agnostic", &Nms::class_agnostic),
                    field("sigmoid", &Nms::sigmoid),
                    field("box_format", &Nms::box_format),
                    field("best_class_only", &Nms::best_class_only, 1),
                    field("max_per_class", &Nms::max_per_class, 1),
                    field("strict", &Nms::strict, 1)};
}

Node own_node(std::string_view name, std::vector<NodeInput> inputs) {
  return {.name = name,
          .inputs = std::move(inputs),
          .output_count = 5,
          .attributes = {{"max_output_boxes", "max_output_boxes"},
                         {"background_class", "background_class", kOptional},
                         {"score_activation", "sigmoid", kOptional},
                         {"class_agnostic", "class_agnostic", kOptional},
                         {"box_coding", "box_format", kOptional},
                         {"max_candidates", "max_candidates", kOptional},
                         {"best_class_only", "best_class_only", kOptional},
                         {"max_per_class", "max_per_class", kOptional},
                         {"strict", "strict", kOptional}}};
}

Node efficient_node(std::string_view name, std::size_t output_count) {
  return {.name = name,
          .inputs = {{"boxes"}, {"scores"}, {"anchors", kOptional}},
          .output_count = output_count,
          .attributes = {{"score_threshold", "score_threshold"},
                         {"iou_threshold", "iou_threshold"},
                         {"max_output_boxes", "max_output_boxes"},
                         {"background_class", "background_class"},
                         {"score_activation", "sigmoid"},
                         {"class_agnostic", "class_agnostic", kOptional},
                         {"box_coding", "box_format"},
                         {"max_candidates", "max_candidates", kOptional}},
          .presets = {{"max_candidates", {5000}}}};
}

}  // namespace

struct Description {
  using Op = Nms;
  static constexpr std::string_view kName = "nms";
  static constexpr auto kFields = fields_of<Op>();
  static constexpr auto* kCpu = &kCpuForAllTypes;
  static constexpr auto* kCuda = &kCudaForAllTypes;

  static Signature signature() {
    return {{{.name = "boxes", .types = {DType::kFloat32, DType::kFloat64}, .like = 1, .strided = true},
             {.name = "scores", .types = all_float_types(), .strided = true},
             {.name = "anchors",
              .types = {DType::kFloat32, DType::kFloat64},
              .like = 1,
              .presence = kOptional,
              .strided = true},
             thresholds_port(),
             {.name = "labels",
              .types = {DType::kInt32, DType::kInt64},
              .presence = kOptional,
              .strided = true,
              .added = 1}},
            detections_ports(0, 1)};
  }

  static std::vector<Node> nodes() {
    return {efficient_node("EfficientNMS_TRT", 4),
            efficient_node("EfficientIdxNMS_TRT", 5),
            efficient_node("EfficientNMSX_TRT", 5),
            efficient_node("YOLO_NMS_TRT", 5),
            own_node("PerceptopsNMS", {{"boxes"}, {"scores"}, {"thresholds"}, {"anchors", kOptional}}),
            own_node("PerceptopsLabeledNMS",
                     {{"boxes"}, {"scores"}, {"labels"}, {"thresholds"}, {"anchors", kOptional}})};
  }

  static void check(const Op& op) {
    check_rules(rules_of(op));
    expect_between("box_format", static_cast<int>(op.box_format), 0, 1);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& scores = in[1];
    const Argument& anchors = in[2];
    const Argument& thresholds = in[3];
    expect_scores(scores);
    expect_boxes(in[0], scores, 4);
    if (anchors.present && !anchors.may_have_shape({1, scores[1], 4})) {
      anchors.expect_shape({scores[0], scores[1], 4}, "[1,A,4] or [B,A,4]");
    }
    if (thresholds.present) thresholds.expect_shape({2}, "[score, IoU]");
    expect_labels(in[4], scores);
    return detections_shapes(scores[0], op.max_output_boxes, 4);
  }

  static Task<Upright> problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    Problem p = problem_of(rules_of(op), in[0], in[1]);
    p.thresholds = in[3].data;
    p.labels = view_of(in[4]);
    p.out = detections_form(out, 4);
    return {p, {.format = op.box_format, .anchors = view_of_boxes(in[2])}};
  }
};

namespace {

struct HeadNms : Nms {
  std::int32_t num_classes = 0;  ///< 0 for all the channels after the box.
  bool channels_last = false;
};

/// Hosts that pass only dense tensors hand over the whole head, and the views are made here.
struct HeadDescription {
  using Op = HeadNms;
  static constexpr std::string_view kName = "head_nms";
  static constexpr bool kInternal = true;
  static constexpr auto kFields = std::tuple_cat(
      fields_of<Op>(),
      std::tuple{Field{"num_classes", &Op::num_classes}, Field{"channels_last", &Op::channels_last}});
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "head", .types = float_types()}, thresholds_port()}, detections_ports(0, 0)};
  }

  static std::vector<Node> nodes() {
    Node node = own_node("PerceptopsHeadNMS", {{"head"}, {"thresholds"}});
    node.attributes.push_back({"num_classes", "num_classes", kOptional});
    node.attributes.push_back({"channels_last", "channels_last", kOptional});
    node.presets = {{"box_format", {1}}};
    return {node};
  }

  static void check(const Op& op) {
    Description::check(op);
    expect_between("num_classes", op.num_classes, 0, kMaxIndexed);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    const Argument& head = in[0];
    const std::string_view layout = op.channels_last ? "[B,A,4+C+E]" : "[B,4+C+E,A]";
    head.expect_rank(3, layout);
    if (head[op.channels_last ? 2 : 1].below(std::int64_t{4} + op.num_classes)) {
      head.reject_shape(text("shape ", layout, " with room for num_classes = ", op.num_classes));
    }
    head.expect_at_most(head[0], kMaxIndexed, "B");
    for (const Dim& size : {head[1], head[2], head[1] * head[2]})
      head.expect_at_most(size, kMaxIndexed, "A*(4+C+E)");
    if (in[1].present) in[1].expect_shape({2}, "[score, IoU]");
    return detections_shapes(head[0], op.max_output_boxes, 4);
  }

  static Task<Upright> problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const Input& head = in[0];
    const int anchor_axis = op.channels_last ? 1 : 2;
    const int channel_axis = 3 - anchor_axis;
    const Shape strides = strides_of(head);
    const auto channels = [&](std::int64_t first, std::int64_t count) {
      const auto offset = static_cast<std::size_t>(first * strides[channel_axis]) * size_of(head.dtype);
      return Input{head.data == nullptr ? nullptr : static_cast<const std::byte*>(head.data) + offset,
                   head.dtype,
                   {head.shape[0], head.shape[anchor_axis], count},
                   {strides[0], strides[anchor_axis], strides[channel_axis]}};
    };
    const std::int64_t classes = op.num_classes > 0 ? op.num_classes : head.shape[channel_axis] - 4;
    return Description::problem(op, std::array{channels(0, 4), channels(4, classes), Input{}, in[1], Input{}},
                                out);
  }
};

}  // namespace

}  // namespace nms

PERCEPTOPS_OPERATORS(nms::Description, nms::HeadDescription);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(nms::Description);

}  // namespace perceptops
