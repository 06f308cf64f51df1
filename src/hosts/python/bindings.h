#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <iterator>
#include <string_view>

#include "perceptops/tensor.h"

// The parts of perceptops._native. python/perceptops/_native.pyi documents what each defines.
namespace perceptops::python {

namespace nb = nanobind;

void bind_long_way(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_short_ways(nb::module_& module);
void bind_short_numpy(nb::module_& module);
void bind_short_torch(nb::module_& module);
void bind_tables(nb::module_& module);

inline constexpr std::array kAllTypes{DType::kFloat32, DType::kInt32, DType::kFloat16, DType::kBFloat16,
                                      DType::kInt64,   DType::kUInt8, DType::kBool,    DType::kFloat64};

inline nb::str to_str(std::string_view text) { return nb::str(text.data(), text.size()); }

template <class Range, class Convert>
nb::tuple to_tuple(const Range& items, const Convert& convert) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ranges::distance(items)));
  if (!tuple.is_valid()) throw nb::python_error();
  Py_ssize_t position = 0;
  for (const auto& item : items)
    PyTuple_SetItem(tuple.ptr(), position++, nb::cast(convert(item)).release().ptr());
  return tuple;
}

}  // namespace perceptops::python
