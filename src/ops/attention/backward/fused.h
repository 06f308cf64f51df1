#pragma once

#include "core/workspace.h"
#include "ops/attention/backward/problem.h"
#include "ops/attention/softmax.h"

// The fused operator's gradient, for both devices. It writes out the locations and weights in float32, takes
// the plain gradient, and carries that back to the reference points, the offsets and the logits.
namespace perceptops::attention_backward {

using attention::RowLanes;

/// The samples and their gradients, written out.
struct Unfused {
  float* locations;
  float* weights;
  float* grad_locations;
  float* grad_weights;

  Unfused(const Problem& p, Workspace& workspace)
      : locations(workspace.take<float>(2 * row_count(p) * p.samples)),
        weights(workspace.take<float>(row_count(p) * p.samples)),
        grad_locations(workspace.take<float>(2 * row_count(p) * p.samples)),
        grad_weights(workspace.take<float>(row_count(p) * p.samples)) {}

  [[nodiscard]] Problem problem(Problem p) const {
    p.fused = false;
    p.location_type = p.weight_type = DType::kFloat32;
    p.locations = locations;
    p.weights = weights;
    p.grad_locations = grad_locations;
    p.grad_weights = grad_weights;
    return p;
  }
};

/// A fused backend's workspace, from that size of a plain one's.
template <std::size_t (*kPlainSize)(const Problem&)>
std::size_t fused_workspace_size(const Problem& p) {
  Workspace counter;
  const Unfused unfused(p, counter);
  return counter.size() + Workspace::kAlignment + kPlainSize(unfused.problem(p));
}

/// The call with what is left of its workspace.
inline Call with_rest(Call call, Workspace& workspace) {
  auto* rest = workspace.take<std::byte>(0);
  call.context.workspace_bytes -= rest - static_cast<std::byte*>(call.context.workspace);
  call.context.workspace = rest;
  return call;
}

// The steps before and after the plain gradient. Each takes a number in 32 bits, in which a GPU divides
// faster.

struct WriteSamples {
  PERCEPTOPS_SHARED void operator()(const Problem& p, const Unfused& unfused, std::int32_t row,
                                    RowLanes lanes) const {
    const attention::Softmax softmax(p, row, lanes);
    for (std::int32_t i = lanes.member; i < p.samples; i += lanes.count) {
      const std::int64_t index = std::int64_t{row} * p.samples + i;
      const std::int32_t level = level_of_sample(p, i);
      attention::Sample sample = load_sample(p, index);
      locate_sample(p, row / p.heads, level, level_of(p, level), sample);
      unfused.locations[2 * index] = sample.x;
      unfused.locations[2 * index + 1] = sample.y;
      unfused.weights[index] = softmax.weight(sample.weight);
    }
  }
};

/// The chain rule. A sample that adds nothing has no gradient, even where its slope is not finite.
PERCEPTOPS_SHARED float through_location(const Problem& p, float gradient, float slope) {
  return gradient == 0 || p.discrete ? 0 : gradient * slope;
}

/// The gradients of a row's offsets and logits.
struct DifferentiateRow {
  PERCEPTOPS_SHARED void operator()(const Problem& p, const Unfused& unfused, std::int32_t row,
                                    RowLanes lanes) const {
    const attention::References& r = p.references;
    const std::int64_t first = std::int64_t{row} * p.samples;
    float mean = 0;
    for (std::int32_t i = lanes.member; i < p.samples; i += lanes.count)
      mean += unfused.weights[first + i] * unfused.grad_weights[first + i];
    mean = lanes.sum(mean);
    for (std::int32_t i = lanes.member; i < p.samples; i += lanes.count) {
      const std::int64_t index = first + i;
      store_float(p.grad_weights, p.weight_type, index,
                  unfused.weights[index] * (unfused.grad_weights[index] - mean));
      const std::int32_t level_index = level_of_sample(p, i);
      const attention::Level level = r.boxes ? attention::Level{} : level_of(p, level_index);
      for (int axis = 0; axis < 2; ++axis) {
        const float slope = r.boxes ? anchor_of(r, row / p.heads, level_index, axis).size * r.offset_scale /
                                          static_cast<float>(points_of(p, level_index))
                                    : 1 / static_cast<float>(axis == 0 ? level.width : level.height);
        store_float(p.grad_locations, p.location_type, 2 * index + axis,
                    through_location(p, unfused.grad_locations[2 * index + axis], slope));
      }
    }
  }
};

/// How many reference points there are, times their two axes.
PERCEPTOPS_SHARED std::int64_t anchor_count(const Problem& p) {
  return p.batch * p.queries * p.references.levels * 2;
}

/// One reference point along one axis. The lanes share out the heads.
struct DifferentiateAnchor {
  PERCEPTOPS_SHARED void operator()(const Problem& p, const Unfused& unfused, std::int32_t anchor,
                                    RowLanes lanes) const {
    const attention::References& r = p.references;
    const std::int32_t reference = anchor / 2;
    const std::int64_t axis = anchor % 2;
    const std::int64_t query = reference / r.levels;
    const std::int32_t first_level = reference % r.levels;
    float centre = 0;
    float size = 0;
    for (std::int32_t level = first_level; level < (r.levels == 1 ? p.levels : first_level + 1); ++level) {
      const float stretch = r.offset_scale / static_cast<float>(points_of(p, level));
      for (std::int32_t head = lanes.member; head < p.heads; head += lanes.count) {
        for (std::int32_t i = first_sample_of(p, level); i < first_sample_of(p, level + 1); ++i) {
          const std::int64_t at = 2 * ((query * p.heads + head) * p.samples + i) + axis;
          const float gradient = unfused.grad_locations[at];
          centre += through_location(p, gradient, 1);
          if (r.boxes)
            size += through_location(p, gradient, load_float(p.locations, p.location_type, at) * stretch);
        }
      }
    }
    centre = lanes.sum(centre);
    size = lanes.sum(size);
    if (lanes.member != 0) return;
    const std::int64_t at = std::int64_t{reference} * (r.boxes ? 4 : 2) + axis;
    store_float(p.grad_references, r.type, at, centre);
    if (r.boxes) store_float(p.grad_references, r.type, at + 2, size);
  }
};

}  // namespace perceptops::attention_backward
