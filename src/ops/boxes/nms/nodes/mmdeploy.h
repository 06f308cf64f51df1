#pragma once

#include "ops/boxes/nms/op_parts.h"

// What the batched nodes of NVIDIA and of mmdeploy share. They suppress class by class, and then keep the
// best of all classes, which is what one greedy pass over all classes does.
namespace perceptops::nms {

struct Batched {
  std::int32_t num_classes = 1;
  std::int32_t background_class = -1;         ///< Any negative number is none.
  std::int32_t max_candidates_per_class = 0;  ///< All, if it is not positive.
  std::int32_t max_output_boxes = 100;
  float score_threshold = 0;
  float iou_threshold = 0.5F;
  bool clip_boxes = true;
};

/// For Batched, or a struct that extends it.
template <class Op>
constexpr auto batched_fields() {
  const auto field = []<class Member>(std::string_view name, Member Batched::* member) {
    return Field<Op, Member>{name, member};
  };
  return std::tuple{field("num_classes", &Batched::num_classes),
                    field("background_class", &Batched::background_class),
                    field("max_candidates_per_class", &Batched::max_candidates_per_class),
                    field("max_output_boxes", &Batched::max_output_boxes),
                    field("score_threshold", &Batched::score_threshold),
                    field("iou_threshold", &Batched::iou_threshold),
                    field("clip_boxes", &Batched::clip_boxes)};
}

void check_batched(const Batched& op);

/// Of boxes and scores.
std::vector<Port> batched_ports();
void expect_batched_inputs(const Batched& op, std::span<const Argument> in, const Dim& box_width);

/// Without its form.
Problem batched_problem(const Batched& op, std::span<const Input> in);

/// With the outputs dets and labels.
Node mmdeploy_node(std::string_view name);
std::vector<Port> mmdeploy_ports();
Form mmdeploy_form(std::span<const Output> out, std::int32_t box_width);

}  // namespace perceptops::nms
