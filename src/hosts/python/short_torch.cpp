#include <nanobind/ndarray.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "core/strides.h"
#include "hosts/python/short_way.h"

namespace perceptops::python {
namespace {

using nb::dlpack::dltensor;

/// DLPack's C exchange table, in its major version 1. It reaches torch's tensors with no link to libtorch.
struct ExchangeTable {
  std::uint32_t major;
  std::uint32_t minor;
  const ExchangeTable* older;
  std::array<void*, 3> owning_calls;
  int (*view)(void* object, dltensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

/// Null if the capsule has no table that we know.
const ExchangeTable* table_in(const nb::capsule& capsule) {
  const auto* table = static_cast<const ExchangeTable*>(capsule.data());
  while (table != nullptr && table->major != 1) table = table->older;
  return table != nullptr && table->view != nullptr ? table : nullptr;
}

DType type_of(const nb::dlpack::dtype& type) {
  using Code = nb::dlpack::dtype_code;
  const auto is = [&](Code code, int bits) {
    return Code{type.code} == code && type.bits == bits && type.lanes == 1;
  };
  if (is(Code::Float, 32)) return DType::kFloat32;
  if (is(Code::Float, 64)) return DType::kFloat64;
  if (is(Code::Float, 16)) return DType::kFloat16;
  if (is(Code::Bfloat, 16)) return DType::kBFloat16;
  if (is(Code::Int, 32)) return DType::kInt32;
  if (is(Code::UInt, 8)) return DType::kUInt8;
  if (is(Code::Bool, 8)) return DType::kBool;
  return is(Code::Int, 64) ? DType::kInt64 : DType::kNone;
}

void* data_of(const dltensor& tensor) { return static_cast<std::byte*>(tensor.data) + tensor.byte_offset; }

class TorchShortWay final : public ShortWay {
 public:
  TorchShortWay(const nb::capsule& table, const nb::dict& types, const nb::dict& torch)
      : ShortWay(types),
        table_(table_in(table)),
        tensor_type_(torch["Tensor"]),
        parameter_type_(torch["Parameter"]),
        is_neg_(torch["is_neg"]),
        is_grad_enabled_(torch["is_grad_enabled"]),
        get_num_threads_(torch["get_num_threads"]),
        current_gpu_(torch["current_gpu"]),
        empty_on_cpu_(torch["empty_on_cpu"]),
        empty_on_gpu_(torch["empty_on_gpu"]),
        requires_grad_(nb::steal(PyUnicode_InternFromString("requires_grad"))) {}

 private:
  [[nodiscard]] std::optional<View> view(nb::handle array) const override {
    const nb::handle type = array.type();
    if (table_ == nullptr || !(type.is(tensor_type_) || type.is(parameter_type_))) return std::nullopt;
    if (nb::getattr(array, requires_grad_).is(Py_True) && is_grad_enabled_().is(Py_True)) return std::nullopt;
    dltensor seen;
    if (table_->view(array.ptr(), &seen) != 0) {  // sparse, nested, or without memory
      PyErr_Clear();
      return std::nullopt;
    }
    const bool on_gpu = seen.device.device_type == nb::device::cuda::value;
    const DType dtype = type_of(seen.dtype);
    if (!(on_gpu || seen.device.device_type == nb::device::cpu::value) || dtype == DType::kNone ||
        seen.ndim > kMaxRank || is_neg_(array).is(Py_True)) {
      return std::nullopt;
    }
    const Input tensor{data_of(seen), dtype, Shape(seen.shape, seen.shape + seen.ndim),
                       Shape(seen.strides, seen.strides + seen.ndim)};
    return View{tensor, on_gpu ? seen.device.device_id : kCpu};
  }

  [[nodiscard]] std::optional<Context> context_on(int device) const override {
    if (device == kCpu) return Context{.max_threads = nb::cast<int>(get_num_threads_())};
    if (nb::cast<int>(current_gpu_()) != device) return std::nullopt;
    Context context{.device = Device::kCuda};
    if (table_->current_stream(nb::device::cuda::value, device, &context.stream) != 0)
      throw nb::python_error();
    return context;
  }

  [[nodiscard]] nb::object allocation_arguments(const Shape& shape, nb::handle type) const override {
    return nb::make_tuple(to_tuple(shape, std::identity()), to_tuple(dense_strides(shape), std::identity()),
                          type);
  }

  [[nodiscard]] Allocation allocate(nb::handle arguments, int device) const override {
    const nb::handle empty = device == kCpu ? empty_on_cpu_ : empty_on_gpu_;
    const nb::object array = nb::steal(PyObject_Call(empty.ptr(), arguments.ptr(), nullptr));
    if (!array.is_valid()) throw nb::python_error();
    dltensor seen;
    if (table_->view(array.ptr(), &seen) != 0) throw nb::python_error();
    return {array, data_of(seen)};
  }

  const ExchangeTable* table_;
  nb::object tensor_type_;
  nb::object parameter_type_;
  nb::object is_neg_;
  nb::object is_grad_enabled_;
  nb::object get_num_threads_;
  nb::object current_gpu_;
  nb::object empty_on_cpu_;
  nb::object empty_on_gpu_;
  nb::object requires_grad_;
};

}  // namespace

void bind_short_torch(nb::module_& module) {
  nb::class_<TorchShortWay, ShortWay>(module, "TorchShortWay")
      .def(nb::init<const nb::capsule&, const nb::dict&, const nb::dict&>());
}

}  // namespace perceptops::python
