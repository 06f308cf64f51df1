#include "ops/boxes/nms/nodes/mmdeploy.h"
#include "ops/boxes/nms/upright.h"

namespace perceptops {
namespace nms {

void check_batched(const Batched& op) {
  expect_between("num_classes", op.num_classes, 1, kMaxIndexed);
  expect_between("max_output_boxes", op.max_output_boxes, 1, kMaxOutputBoxes);
  check_thresholds(op.score_threshold, op.iou_threshold);
}

std::vector<Port> batched_ports() {
  return {{.name = "boxes", .types = {DType::kFloat32}, .like = 1},
          {.name = "scores", .types = float_types()}};
}

void expect_batched_inputs(const Batched& op, std::span<const Argument> in, const Dim& box_width) {
  const Argument& scores = in[1];
  expect_scores(scores);
  if (!scores[2].may_equal(op.num_classes))
    reject("num_classes", text("the scores' C, ", scores[2]), op.num_classes);
  expect_boxes(in[0], scores, box_width);
}

Problem batched_problem(const Batched& op, std::span<const Input> in) {
  const bool all_fit = op.max_candidates_per_class <= 0 || op.max_candidates_per_class >= in[1].shape[1];
  return problem_of({.score_threshold = strict_threshold(in[1].dtype, op.score_threshold),
                     .iou_threshold = op.iou_threshold,
                     .max_output_boxes = op.max_output_boxes,
                     .max_candidates_per_class = all_fit ? 0 : op.max_candidates_per_class,
                     .background_class = std::max(op.background_class, -1),
                     .strict = true},
                    in[0], in[1]);
}

Node mmdeploy_node(std::string_view name) {
  return {.name = name,
          .inputs = {{"boxes"}, {"scores"}},
          .output_count = 2,
          .attributes = {{"background_label_id", "background_class"},
                         {"num_classes", "num_classes"},
                         {"topk", "max_candidates_per_class"},
                         {"keep_topk", "max_output_boxes"},
                         {"score_threshold", "score_threshold"},
                         {"iou_threshold", "iou_threshold"},
                         {"clip_boxes", "clip_boxes", Presence::kOptional}}};
}

std::vector<Port> mmdeploy_ports() {
  return {{.name = "dets", .like = 0}, {.name = "labels", .types = {DType::kInt32}}};
}

Form mmdeploy_form(std::span<const Output> out, std::int32_t box_width) {
  return {.box_width = box_width,
          .score_ends_row = true,
          .padding = -1,
          .boxes = out[0].data,
          .classes = out[1].data};
}

namespace {

bool has_box_per_class(const Shape& boxes) { return boxes.rank() == 4 && boxes[2] != 1; }

struct NvidiaBatched : Batched {
  bool share_location = true;
  bool normalized = true;
  bool caffe_semantics = true;
};

struct NvidiaDescription {
  using Op = NvidiaBatched;
  static constexpr std::string_view kName = "nvidia_batched_nms";
  static constexpr bool kInternal = true;
  static constexpr auto kFields =
      std::tuple_cat(batched_fields<Op>(), std::tuple{Field{"share_location", &Op::share_location},
                                                      Field{"normalized", &Op::normalized},
                                                      Field{"caffe_semantics", &Op::caffe_semantics}});
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {batched_ports(),
            {{.name = "count", .types = {DType::kInt32}},
             {.name = "boxes", .like = 0},
             {.name = "scores", .like = 1},
             {.name = "classes", .like = 0}}};
  }

  static std::vector<Node> nodes() {
    const auto named = [](std::string_view name) {
      return Node{.name = name,
                  .inputs = {{"boxes"}, {"scores"}},
                  .output_count = 4,
                  .attributes = {{"shareLocation", "share_location"},
                                 {"backgroundLabelId", "background_class"},
                                 {"numClasses", "num_classes"},
                                 {"topK", "max_candidates_per_class"},
                                 {"keepTopK", "max_output_boxes"},
                                 {"scoreThreshold", "score_threshold"},
                                 {"iouThreshold", "iou_threshold"},
                                 {"isNormalized", "normalized", Presence::kOptional},
                                 {"clipBoxes", "clip_boxes", Presence::kOptional},
                                 {"caffeSemantics", "caffe_semantics", Presence::kOptional}}};
    };
    return {named("BatchedNMSDynamic_TRT"), named("BatchedNMS_TRT")};
  }

  static void check(const Op& op) {
    check_batched(op);
    expect_between("max_candidates_per_class", op.max_candidates_per_class, 1, kMaxIndexed);
  }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    expect_batched_inputs(op, in, 4);
    const Dim boxes_per_anchor = in[0].rank() == 4 ? in[0][2] : 1;
    if (!boxes_per_anchor.may_equal(op.share_location ? 1 : op.num_classes)) {
      reject("share_location",
             text(op.share_location ? 0 : 1, " for boxes of shape ", list_text(in[0].shape)),
             op.share_location);
    }
    std::vector<SymbolicShape> all = detections_shapes(in[1][0], op.max_output_boxes, 4);
    all.pop_back();
    return all;
  }

  static Task<Upright> problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const DType type = in[0].dtype;
    const std::int64_t digits = type == DType::kFloat32 ? 24 : (type == DType::kFloat16 ? 11 : 8);
    if (op.num_classes - 1 > std::int64_t{1} << digits) {
      reject("num_classes", text("classes that ", name_of(type), " can tell apart"), op.num_classes);
    }
    Problem p = batched_problem(op, in);
    p.out = detections_form(out, 4);
    p.out.class_type = type;
    p.out.padding = -1;
    return {p,
            {.clips = op.clip_boxes,
             .side_margin = op.normalized ? 0.0F : 1.0F,
             .shared_margin = op.normalized || !op.caffe_semantics ? 0.0F : 1.0F}};
  }
};

struct MmdeployBatched : Batched {
  bool return_index = false;
};

struct MmdeployDescription {
  using Op = MmdeployBatched;
  static constexpr std::string_view kName = "mmdeploy_batched_nms";
  static constexpr bool kInternal = true;
  static constexpr auto kFields =
      std::tuple_cat(batched_fields<Op>(), std::tuple{Field{"return_index", &Op::return_index}});
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    std::vector<Port> outputs = mmdeploy_ports();
    outputs.push_back({.name = "indices", .types = {DType::kInt32}, .presence = Presence::kOptional});
    return {batched_ports(), outputs};
  }

  static std::vector<Node> nodes() {
    Node node = mmdeploy_node("TRTBatchedNMS");
    node.attributes.push_back({"return_index", "return_index", Presence::kOptional});
    node.output_count = 3;
    node.last_output_flag = "return_index";
    return {node};
  }

  static void check(const Op& op) { check_batched(op); }

  static std::vector<SymbolicShape> shapes(const Op& op, std::span<const Argument> in) {
    expect_batched_inputs(op, in, 4);
    const Dim& batch = in[1][0];
    const Dim kept = op.max_output_boxes;
    return {{batch, kept, 5}, {batch, kept}, {batch, kept}};
  }

  static Task<Upright> problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    Problem p = batched_problem(op, in);
    p.out = mmdeploy_form(out, 4);
    p.out.indices = out[2].data;
    p.out.index_class_step = has_box_per_class(in[0].shape) ? p.anchor_count : 0;
    return {p, {.sorts_corners = false, .clips = op.clip_boxes}};
  }
};

}  // namespace

}  // namespace nms

PERCEPTOPS_OPERATORS(nms::NvidiaDescription, nms::MmdeployDescription);

}  // namespace perceptops
