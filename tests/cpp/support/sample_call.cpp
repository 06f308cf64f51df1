#include "support/sample_call.h"

#include <algorithm>
#include <map>
#include <stdexcept>

namespace perceptops::test {
namespace {

struct Outline {
  Attributes attributes;
  std::vector<Shape> shapes;  ///< Of the first so many inputs.
};

/// The C++ tests' one table of valid calls, with a row for each operator. `n` is the batch, and `a` is an
/// extent that models leave dynamic.
std::map<std::string_view, Outline> outlines(const Extents& extent) {
  const Index n = extent();
  const Index a = extent();
  const Index b = extent();
  const Index c = extent();
  const Index queries = extent();
  const Index levels = extent();
  const Index points = extent();
  const AttributeValue range{0, 0, 0, 8, 8, 8};
  const Shape locations{n, queries, b, levels, points, 2};
  const Shape weights{n, queries, b, levels, points};

  std::map<std::string_view, Outline> table;
  table["nms"] = {{}, {{n, a, 4}, {n, a, b}, {1, a, 4}, {2}}};
  table["PerceptopsLabeledNMS"] = {{}, {{n, a, 4}, {n, a, 1}, {1, a, 4}, {2}, {n, a}}};
  table["head_nms"] = {{}, {{n, 4 + b, a}, {2}}};
  table["nvidia_batched_nms"] = table["mmdeploy_batched_nms"] = {
      {{"num_classes", {static_cast<double>(std::clamp<Index>(b, 1, 1 << 30))}},
       {"max_candidates_per_class", {3}}},
      {{n, a, 1, 4}, {n, a, b}}};
  table["mmdeploy_batched_nms"].attributes["return_index"] = {1};
  table["onnx_nms"] = {{}, {{n, a, 4}, {n, b, a}, {2}}};
  table["torchvision_nms"] = {{}, {{a, 4}, {a}, {a}}};

  table["topk"] = {{{"k", {2}}}, {{n, a, b}}};

  table["deformable_attention"] = {{}, {{n, a, b, c}, {levels, 2}, {levels}, locations, weights}};
  table["deformable_attention_backward"] = {
      {}, {{n, a, b, c}, {levels, 2}, {levels}, locations, weights, {n, queries, b, c}}};
  std::vector<Shape> fused{{n, a, b, c},      {2, 2}, {2}, {n, queries, 1, 4}, {n, queries, b, 5, 2},
                           {n, queries, b, 5}};
  table["fused_deformable_attention"] = {{{"points_per_level", {2, 3}}}, fused};
  fused.push_back({n, queries, b, c});
  table["fused_deformable_attention_backward"] = {{{"points_per_level", {2, 3}}}, fused};

  table["flatten_concat"] = {{}, {{n, a}, {n, b, c}}};

  table["voxelize"] = {{{"point_cloud_range", range},
                        {"voxel_size", {1, 2, 4}},
                        {"max_voxels", {5}},
                        {"max_points_per_voxel", {3}},
                        {"num_features", {9}}},
                       {{n, a, b}, {n}}};
  table["pillar_scatter"] = {{{"dense_shape", {3, 5}}}, {{n, a, b}, {n, a, 4}, {n}}};
  table["unbatched_pillar_scatter"] = {{{"dense_shape", {3, 5}}}, {{a, b}, {a, 4}, {1}}};
  table["packed_pillar_scatter"] = {{{"dense_shape", {3, 5}}, {"batch_size", {2}}}, {{a, b}, {a, 4}}};
  table["assign_voxels"] = {{{"point_cloud_range", range}, {"voxel_size", {1, 2, 4}}}, {{n, 4}, {a, 4}}};
  table["pack_voxels"] = {{{"point_cloud_range", range},
                           {"voxel_size", {1, 2, 4}},
                           {"max_points_per_voxel", {3}},
                           {"voxel_count", {2}}},
                          {{a + 2}, {a + 2}, {a + 2}, {a, 4}, {2, 4}}};
  table["rotated_iou"] = {{}, {{n, 5}, {a, 7}}};
  table["nms_rotated"] = {{}, {{n, a, 9}, {n, a, 1}, {n}, {n, a}}};
  table["efficient_rotated_nms"] = {{}, {{n, a, 5}, {n, a, b}}};
  table["mmdeploy_rotated_nms"] = {{{"num_classes", {static_cast<double>(std::clamp<Index>(b, 1, 1 << 30))}}},
                                   {{n, a, 1, 5}, {n, a, b}}};
  table["decode_boxes_3d"] = {
      {{"point_cloud_range", range}, {"anchors", {4, 2, 1, 0, 4, 2, 1, 1.5}}, {"anchor_bottom_height", {-1}}},
      {{n, a, b, 2}, {n, a, b, 14}, {n, a, b, 4}}};
  return table;
}

/// A node has a row of its own where its operator's does not suit it.
SampleCall sample_for(const Operator& op, std::string_view node, const Extents& extent) {
  const auto table = outlines(extent);
  if (!table.contains(op.name)) throw std::logic_error(text(op.name, " needs a row in sample_call.cpp"));
  const auto& [attributes, shapes] = table.at(table.contains(node) ? node : op.name);
  SampleCall call{attributes, {}};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    call.inputs.push_back({nullptr, op.signature.possible_types(i).front(), shapes[i]});
  }
  return call;
}

}  // namespace

SampleCall sample_call(const Operator& op, const Extents& extent) { return sample_for(op, "", extent); }

SampleCall sample_call(const ResolvedNode& type, const Extents& extent) {
  const SampleCall plain = sample_for(*type.op, type.node->name, extent);
  const Attributes fields = type.op->bind(plain.attributes)->attributes();
  SampleCall call;
  for (const NodeAttribute& attribute : type.node->attributes) {
    call.attributes.emplace(attribute.name, fields.find(attribute.field)->second);
  }
  for (const std::size_t position : type.positions) {
    if (position < plain.inputs.size()) call.inputs.push_back(plain.inputs[position]);
  }
  if (type.signature.repeats()) call.inputs = plain.inputs;
  return call;
}

}  // namespace perceptops::test
