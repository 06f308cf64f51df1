#include "ops/boxes/nms/op_parts.h"
#include "ops/boxes/soft_nms/problem.h"

namespace perceptops {
namespace soft_nms {

constexpr std::array<std::string_view, 3> kMethodNames{"hard", "linear", "gaussian"};

/// The time grows with the square of the boxes.
constexpr std::int64_t kMaxBoxes = 1 << 18;

struct Description {
  using Op = SoftNms;
  static constexpr std::string_view kName = "soft_nms";
  static constexpr std::tuple kFields{Field{"method", &Op::method, 0, kMethodNames},
                                      Field{"iou_threshold", &Op::iou_threshold}, Field{"sigma", &Op::sigma},
                                      Field{"score_threshold", &Op::score_threshold},
                                      Field{"offset", &Op::offset}};
  static constexpr auto* kCpu = &kCpuBackend;
  static constexpr auto* kCuda = &kCudaBackend;

  static Signature signature() {
    return {{{.name = "boxes", .types = all_float_types(), .strided = true},
             {.name = "scores", .types = all_float_types(), .strided = true}},
            nms::detections_ports(0, 1)};
  }

  static std::vector<Node> nodes() { return {}; }

  static void check(const Op& op) {
    expect_between("method", static_cast<int>(op.method), 0, std::ssize(kMethodNames) - 1);
    nms::check_thresholds(op.score_threshold, op.iou_threshold);
    if (op.method == Op::Method::kGaussian && !(op.sigma > 0)) reject("sigma", "a positive number", op.sigma);
    expect_finite("sigma", {&op.sigma, 1});
    expect_finite("offset", {&op.offset, 1});
  }

  static std::vector<SymbolicShape> shapes(const Op& /*op*/, std::span<const Argument> in) {
    const Argument& scores = in[1];
    scores.expect_rank(2, "[B,N]");
    scores.expect_at_most(scores[0], nms::kMaxOutputBoxes, "B");
    scores.expect_at_most(scores[1], kMaxBoxes, "N");
    in[0].expect_shape({scores[0], scores[1], 4}, "[B,N,4]");
    return nms::detections_shapes(scores[0], scores[1], 4);
  }

  static Problem problem(const Op& op, std::span<const Input> in, std::span<const Output> out) {
    const auto count = static_cast<std::int32_t>(in[1].shape[1]);
    return {op,
            {.rules = {.max_output_boxes = count},
             .batch = in[1].shape[0],
             .anchor_count = count,
             .class_count = 1,
             .boxes = nms::view_of_boxes(in[0]),
             .scores = nms::view_of(in[1]),
             .out = nms::detections_form(out, 4)}};
  }
};

}  // namespace soft_nms

PERCEPTOPS_OPERATORS(soft_nms::Description);
PERCEPTOPS_DEFINE_PUBLIC_CALLS(soft_nms::Description);

}  // namespace perceptops
