#include <cstddef>
#include <vector>

#include "hosts/python/short_way.h"

namespace perceptops::python {
namespace {

/// How an ndarray begins. NumPy's inline accessors read these fields, so they are its ABI, in 1.x and 2.x.
struct ArrayFields {
  PyObject head;
  char* data;
  int rank;
  Py_ssize_t* shape;
  Py_ssize_t* strides;
  PyObject* base;
  PyObject* type;
  int flags;
};

constexpr int kWritable = 0x400;

const ArrayFields& fields_of(nb::handle array) { return *reinterpret_cast<const ArrayFields*>(array.ptr()); }

/// PyArray_NewFromDescr, which takes over a reference to the type. It saves parsing np.empty's arguments.
using NewArray = PyObject* (*)(PyObject* array_type, PyObject* type, int rank, const void* shape,
                               const void* strides, void* data, int flags, PyObject* parent);

NewArray new_array_in(const nb::capsule& table) {
  constexpr std::size_t kSlot = 94;  // Part of the ABI too.
  return reinterpret_cast<NewArray>(static_cast<void**>(table.data())[kSlot]);
}

class NumpyShortWay final : public ShortWay {
 public:
  NumpyShortWay(nb::object array_type, const nb::dict& types, const nb::capsule& table)
      : ShortWay(types), array_type_(std::move(array_type)), new_array_(new_array_in(table)) {
    for (const DType type : kAllTypes) {
      if (const nb::str name = to_str(name_of(type)); types.contains(name))
        known_.emplace_back(types[name], type);
    }
  }

 private:
  /// None for a byte-swapped type too.
  [[nodiscard]] DType type_of(nb::handle type) const {
    for (const auto& [known, dtype] : known_)
      if (known.is(type)) return dtype;
    // An array that was pickled, as from another process, has its own copy of the type.
    for (const auto& [known, dtype] : known_)
      if (known.equal(type)) return dtype;
    return DType::kNone;
  }

  [[nodiscard]] std::optional<View> view(nb::handle array) const override {
    if (!array.type().is(array_type_)) return std::nullopt;
    const ArrayFields& fields = fields_of(array);
    const DType dtype = type_of(fields.type);
    if (dtype == DType::kNone || fields.rank > kMaxRank) return std::nullopt;
    Input tensor{fields.data, dtype, Shape(fields.shape, fields.shape + fields.rank)};
    const auto size = static_cast<Py_ssize_t>(size_of(tensor.dtype));
    for (int axis = 0; axis < fields.rank; ++axis) {
      if (fields.strides[axis] % size != 0) return std::nullopt;
      tensor.strides.push_back(fields.strides[axis] / size);
    }
    return View{tensor, kCpu, (fields.flags & kWritable) != 0};
  }

  [[nodiscard]] std::optional<Context> context_on(int /*device*/) const override { return Context{}; }

  [[nodiscard]] nb::object allocation_arguments(const Shape& shape, nb::handle type) const override {
    const std::vector<Py_ssize_t> extents(shape.begin(), shape.end());
    return nb::make_tuple(nb::bytes(extents.data(), extents.size() * sizeof(Py_ssize_t)), type);
  }

  [[nodiscard]] Allocation allocate(nb::handle arguments, int /*device*/) const override {
    const auto parts = nb::borrow<nb::tuple>(arguments);
    const auto extents = nb::borrow<nb::bytes>(parts[0]);
    const auto rank = static_cast<int>(extents.size() / sizeof(Py_ssize_t));
    const nb::object array = nb::steal(new_array_(array_type_.ptr(), nb::object(parts[1]).release().ptr(),
                                                  rank, extents.data(), nullptr, nullptr, 0, nullptr));
    if (!array.is_valid()) throw nb::python_error();
    return {array, fields_of(array).data};
  }

  nb::object array_type_;
  NewArray new_array_;
  std::vector<std::pair<nb::object, DType>> known_;
};

}  // namespace

void bind_short_numpy(nb::module_& module) {
  nb::class_<NumpyShortWay, ShortWay>(module, "NumpyShortWay")
      .def(nb::init<nb::object, const nb::dict&, const nb::capsule&>());
}

}  // namespace perceptops::python
