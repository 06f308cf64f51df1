#include "core/strides.h"

#include "core/limits.h"

namespace perceptops {

Shape dense_strides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t step = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = step;
    step *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

bool is_dense(const Shape& shape, const Shape& strides) {
  if (strides.rank() == 0) return true;
  if (strides.rank() != shape.rank()) return false;
  if (std::ranges::count(shape, 0) > 0) return true;
  std::int64_t step = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != step) return false;
    if (__builtin_mul_overflow(step, shape[axis], &step)) return false;
  }
  return true;
}

bool are_valid_strides(const Shape& shape, const Shape& strides) {
  if (strides.rank() != shape.rank()) return false;
  std::int64_t last = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::int64_t steps = std::max<std::int64_t>(shape[axis], 2) - 1;
    if (strides[axis] < 0 || strides[axis] > kMaxElements / steps) return false;
    if (shape[axis] > 1) last += steps * strides[axis];
  }
  return last < kMaxElements;
}

}  // namespace perceptops
