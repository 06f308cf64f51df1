#include "ops/attention/inputs.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/attributes.h"
#include "core/limits.h"

namespace perceptops::attention {
namespace {

// These let the kernels number things in 32 bits.
constexpr std::int64_t kMaxPixelValues = 1 << 28;
constexpr std::int64_t kMaxItems = 1 << 30;

/// The value and its levels, and then these inputs.
std::vector<Port> ports_with(std::initializer_list<std::string_view> names) {
  std::vector<Port> ports{{.name = "value", .types = float_types()},
                          {.name = "spatial_shapes", .types = {DType::kInt32, DType::kInt64}},
                          {.name = "level_start_index", .types = {DType::kInt32, DType::kInt64}}};
  for (const std::string_view name : names)
    ports.push_back({.name = name, .types = {DType::kFloat32}, .like = 0});
  return ports;
}

/// Gives L.
Dim check_maps(std::span<const Argument> in) {
  const Argument& value = in[0];
  value.expect_rank(4, "[N,S,M,D]");
  in[1].expect_rank(2, "[L,2]");
  const Dim levels = in[1][0];
  in[1].expect_shape({levels, 2}, "[L,2]");
  in[2].expect_shape({levels}, "[L]");
  value.expect_at_most(value[1], kMaxIndexed, "S");
  for (const Dim& size : {value[2], value[3], value[2] * value[3]})
    value.expect_at_most(size, kMaxPixelValues, "M*D");
  return levels;
}

Sampling sampling_at(std::span<const Input> in, const Input& locations, const Input& weights,
                     std::int64_t levels, std::int64_t samples) {
  const Shape& value = in[0].shape;
  return {.batch = value[0],
          .pixels = static_cast<std::int32_t>(value[1]),
          .heads = static_cast<std::int32_t>(value[2]),
          .channels = static_cast<std::int32_t>(value[3]),
          .queries = static_cast<std::int32_t>(locations.shape[1]),
          .levels = static_cast<std::int32_t>(levels),
          .samples = static_cast<std::int32_t>(samples),
          .points = static_cast<std::int32_t>(levels == 0 ? 0 : samples / levels),
          .value_type = in[0].dtype,
          .shape_type = in[1].dtype,
          .start_type = in[2].dtype,
          .location_type = locations.dtype,
          .weight_type = weights.dtype,
          .value = in[0].data,
          .spatial_shapes = in[1].data,
          .level_start_index = in[2].data,
          .locations = locations.data,
          .weights = weights.data};
}

bool is_uneven(const std::vector<std::int32_t>& points) {
  return std::ranges::adjacent_find(points, std::not_equal_to{}) != points.end();
}

void check_points(const std::vector<std::int32_t>& points, const Dim& levels, const Dim& samples) {
  if (points.empty()) {
    if (!levels.known() || !samples.known()) return;
    const std::int64_t each = levels.number() == 0 ? 0 : samples.number() / levels.number();
    if (!samples.may_equal(each * levels.number()))
      reject("points_per_level",
             text("numbers, since ", levels, " levels cannot share T = ", samples, " evenly"), "none");
    return;
  }
  if (!levels.may_equal(std::ssize(points)))
    reject("points_per_level", text("one number for each of ", levels, " levels"), list_text(points));
  if (!samples.may_equal(std::accumulate(points.begin(), points.end(), std::int64_t{0})))
    reject("points_per_level", text("numbers that sum to T = ", samples), list_text(points));
}

}  // namespace

std::vector<Port> input_ports() { return ports_with({"sampling_locations", "attention_weights"}); }

SymbolicShape check_input_shapes(std::span<const Argument> in) {
  const Dim levels = check_maps(in);
  const Argument& locations = in[3];
  locations.expect_rank(6, "[N,Q,M,L,P,2]");
  const Dim batch = in[0][0];
  const Dim heads = in[0][2];
  const Dim queries = locations[1];
  const Dim points = locations[4];
  locations.expect_shape({batch, queries, heads, levels, points, 2}, "[N,Q,M,L,P,2]");
  in[4].expect_shape({batch, queries, heads, levels, points}, "[N,Q,M,L,P]");
  locations.expect_at_most(batch * queries * heads, kMaxItems, "N*Q*M");
  for (const Dim& size : {queries, levels, points, levels * points}) {
    locations.expect_at_most(size, kMaxItems, "Q and L*P");
  }
  return {batch, queries, heads, in[0][3]};
}

Sampling sampling_of(std::span<const Input> in) {
  const Shape& locations = in[3].shape;
  return sampling_at(in, in[3], in[4], locations[3], locations[3] * locations[4]);
}

std::vector<Port> fused_input_ports() { return ports_with({"reference_points", "offsets", "logits"}); }

void check_attributes(const FusedDeformableAttention& op) {
  const std::vector<std::int32_t>& points = op.points_per_level;
  expect_finite("offset_scale", {&op.offset_scale, 1});
  if (std::ranges::any_of(points, [](std::int32_t count) { return count < 0; }))
    reject("points_per_level", "numbers that are not negative", list_text(points));
  if (is_uneven(points) && std::ssize(points) > kMaxUnevenLevels)
    reject("points_per_level", text("at most ", kMaxUnevenLevels, " numbers, or equal ones"), points.size());
}

SymbolicShape check_input_shapes(const FusedDeformableAttention& op, std::span<const Argument> in) {
  const Dim levels = check_maps(in);
  const Argument& references = in[3];
  const Argument& offsets = in[4];
  references.expect_rank(4, "[N,Q,L or 1,2 or 4]");
  offsets.expect_rank(5, "[N,Q,M,T,2]");
  const Dim batch = in[0][0];
  const Dim heads = in[0][2];
  const Dim queries = offsets[1];
  const Dim samples = offsets[3];
  offsets.expect_shape({batch, queries, heads, samples, 2}, "[N,Q,M,T,2]");
  in[5].expect_shape({batch, queries, heads, samples}, "[N,Q,M,T]");
  if (!references.may_have_shape({batch, queries, references[2].may_equal(1) ? references[2] : levels,
                                  references[3].may_equal(4) ? references[3] : 2})) {
    references.reject_shape(
        text("shape [N,Q,L or 1,2 or 4] = [", batch, ",", queries, ",", levels, " or 1,2 or 4]"));
  }
  offsets.expect_at_most(batch * queries * heads, kMaxItems, "N*Q*M");
  for (const Dim& size : {queries, samples}) offsets.expect_at_most(size, kMaxItems, "Q and T");
  in[1].expect_at_most(levels, kMaxItems, "L");
  references.expect_at_most(batch * queries * references[2], kMaxItems, "N*Q*L");
  check_points(op.points_per_level, levels, samples);
  return {batch, queries, heads, in[0][3]};
}

Sampling sampling_of(const FusedDeformableAttention& op, std::span<const Input> in) {
  Sampling p = sampling_at(in, in[4], in[5], in[1].shape[0], in[4].shape[3]);
  p.fused = true;
  p.discrete = op.discrete;
  p.uneven = is_uneven(op.points_per_level);
  p.references = {.points = in[3].data,
                  .type = in[3].dtype,
                  .levels = static_cast<std::int32_t>(in[3].shape[2]),
                  .boxes = in[3].shape[3] == 4,
                  .offset_scale = op.offset_scale};
  if (p.uneven)
    std::partial_sum(op.points_per_level.begin(), op.points_per_level.end(), p.first_samples.begin() + 1);
  return p;
}

}  // namespace perceptops::attention
