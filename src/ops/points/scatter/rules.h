#pragma once

#include "core/scalar.h"
#include "ops/points/scatter/problem.h"

// The arithmetic that the CPU and the GPU share.
namespace perceptops::pillar_scatter {

PERCEPTOPS_SHARED std::int64_t list_count(const Problem& p) { return p.packed ? 1 : p.batch; }

PERCEPTOPS_SHARED std::int32_t pillars_in(const Problem& p, std::int64_t list) {
  return p.packed ? p.pillars : clamp_count(load_fresh(p.count + list), p.pillars);
}

/// The features of the list that holds a sample's pillars.
template <class T>
PERCEPTOPS_SHARED const T* features_of(const Problem& p, std::int64_t sample) {
  return static_cast<const T*>(p.features) + (p.packed ? 0 : sample * p.pillars * p.channels);
}

struct Place {
  std::int64_t sample;
  std::int32_t cell;  ///< y * W + x, or -1 for a pillar that is on no map.
};

PERCEPTOPS_SHARED Place place_of(const Problem& p, std::int64_t list, std::int64_t pillar) {
  const std::int32_t* coords = p.coords + (list * p.pillars + pillar) * 4;
  const std::int64_t sample = p.packed ? load_fresh(coords) : list;
  const std::int32_t y = load_fresh(coords + 2);
  const std::int32_t x = load_fresh(coords + 3);
  const bool on_a_map = sample >= 0 && sample < p.batch && y >= 0 && y < p.height && x >= 0 && x < p.width;
  return {sample, on_a_map ? y * p.width + x : -1};
}

}  // namespace perceptops::pillar_scatter
