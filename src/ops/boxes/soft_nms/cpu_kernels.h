#pragma once

#include "cpu/isa.h"
#include "ops/boxes/soft_nms/rules.h"

namespace perceptops::soft_nms {

/// The boxes of an image that are still in play, in order, among some that are gone.
template <class T>
struct Pool {
  Corners<T*> corners;
  T* scores;  ///< They are NaN from `size` on, up to a whole vector.
  std::int32_t* boxes;
  std::int64_t size;
};

/// The place of the best score, if there is any.
struct Best {
  std::int64_t place;
  std::int64_t in_play;
};

/// Lowers every score by its box's overlap with the one that was taken.
template <class T>
using Lower = Best (*)(const Pool<T>& pool, const Corners<T>& taken, const Settings<T>& settings);

struct CpuKernels {
  Lower<float> lower_floats;
  Lower<double> lower_doubles;
};

}  // namespace perceptops::soft_nms
