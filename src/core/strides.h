#pragma once

#include "perceptops/tensor.h"

namespace perceptops {

Shape dense_strides(const Shape& shape);

/// A tensor's strides, also where it leaves them out.
template <class Pointer>
Shape strides_of(const BasicTensor<Pointer>& tensor) {
  return tensor.strides.rank() == 0 ? dense_strides(tensor.shape) : tensor.strides;
}

/// Strides that no index multiplies do not count: those of an empty tensor, or of an axis of one.
bool is_dense(const Shape& shape, const Shape& strides);

/// One for each axis, none negative, and no element past kMaxElements.
bool are_valid_strides(const Shape& shape, const Shape& strides);

}  // namespace perceptops
