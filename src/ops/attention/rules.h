#pragma once

#include "core/scalar.h"
#include "ops/attention/problem.h"

// The arithmetic that the CPU and the GPU share.
namespace perceptops::attention {

/// A level as the tensors state it. Nothing vouches for these numbers.
struct StatedLevel {
  std::int64_t height, width, start;
};

PERCEPTOPS_SHARED std::int64_t load_integer(const void* data, DType dtype, std::int64_t index) {
  return dtype == DType::kInt64 ? static_cast<const std::int64_t*>(data)[index]
                                : static_cast<const std::int32_t*>(data)[index];
}

PERCEPTOPS_SHARED StatedLevel stated_level(const Sampling& p, std::int64_t level) {
  return {load_integer(p.spatial_shapes, p.shape_type, level * 2),
          load_integer(p.spatial_shapes, p.shape_type, level * 2 + 1),
          load_integer(p.level_start_index, p.start_type, level)};
}

PERCEPTOPS_SHARED bool fits(const StatedLevel& level, std::int64_t pixels) {
  constexpr std::int64_t kMaxSide = 0x7FFFFFFF;
  return level.height >= 0 && level.height <= kMaxSide && level.width >= 0 && level.width <= kMaxSide &&
         level.start >= 0 && level.start <= pixels && level.height * level.width <= pixels - level.start;
}

/// A level that is safe to index.
struct Level {
  std::int32_t height, width, start;
};

/// One that does not fit is empty.
PERCEPTOPS_SHARED Level level_of(const Sampling& p, std::int64_t index) {
  const StatedLevel level = stated_level(p, index);
  if (!fits(level, p.pixels) || level.height == 0 || level.width == 0) return {0, 0, 0};
  return {static_cast<std::int32_t>(level.height), static_cast<std::int32_t>(level.width),
          static_cast<std::int32_t>(level.start)};
}

PERCEPTOPS_SHARED std::int64_t row_count(const Sampling& p) { return p.batch * p.queries * p.heads; }

PERCEPTOPS_SHARED std::int64_t value_count(const Sampling& p) {
  return p.batch * p.pixels * p.heads * p.channels;
}

/// Where a level's samples start in a row. Level L gives the row's end.
PERCEPTOPS_SHARED std::int32_t first_sample_of(const Sampling& p, std::int32_t level) {
  return p.uneven ? p.first_samples[level] : level * p.points;
}

PERCEPTOPS_SHARED std::int32_t points_of(const Sampling& p, std::int32_t level) {
  return first_sample_of(p, level + 1) - first_sample_of(p, level);
}

/// For a sample below T.
PERCEPTOPS_SHARED std::int32_t level_of_sample(const Sampling& p, std::int32_t sample) {
  if (!p.uneven) return sample / p.points;
  std::int32_t level = 0;
  while (p.first_samples[level + 1] <= sample) ++level;
  return level;
}

/// A reference point along one axis. One that is no box has no size.
struct Anchor {
  float centre, size;
};

/// `query` is one of all N*Q. Axis 0 is x.
PERCEPTOPS_SHARED Anchor anchor_of(const References& r, std::int64_t query, std::int32_t level, int axis) {
  const std::int64_t at = (query * r.levels + (r.levels > 1 ? level : 0)) * (r.boxes ? 4 : 2) + axis;
  return {load_float(r.points, r.type, at), r.boxes ? load_float(r.points, r.type, at + 2) : 0};
}

/// A location along a side of `extent` pixels, in a level with so many points.
PERCEPTOPS_SHARED float locate(const References& r, Anchor anchor, float offset, float extent, float points) {
  return anchor.centre + (r.boxes ? offset / points * anchor.size * r.offset_scale : offset / extent);
}

struct Sample {
  float x, y, weight;
};

/// As the tensors state it: for the fused operator, offsets and a logit.
PERCEPTOPS_SHARED Sample load_sample(const Sampling& p, std::int64_t index) {
  return {load_float(p.locations, p.location_type, 2 * index),
          load_float(p.locations, p.location_type, 2 * index + 1),
          load_float(p.weights, p.weight_type, index)};
}

/// Turns a sample's offsets into its location.
PERCEPTOPS_SHARED void locate_sample(const Sampling& p, std::int64_t query, std::int32_t level_index,
                                     const Level& level, Sample& sample) {
  const References& r = p.references;
  const auto points = static_cast<float>(points_of(p, level_index));
  sample.x =
      locate(r, anchor_of(r, query, level_index, 0), sample.x, static_cast<float>(level.width), points);
  sample.y =
      locate(r, anchor_of(r, query, level_index, 1), sample.y, static_cast<float>(level.height), points);
}

}  // namespace perceptops::attention
