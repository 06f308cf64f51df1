#include <nanobind/stl/string_view.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "core/operator.h"
#include "hosts/python/address.h"
#include "hosts/python/attributes.h"
#include "hosts/python/bindings.h"
#include "hosts/python/cuda.h"
#include "hosts/python/memory.h"
#include "hosts/python/run.h"

// The long way to run any operator of the table, or only its shape rule. The Python package views the arrays
// and allocates, so it serves every array library.
namespace perceptops::python {
namespace {

DType type_named(std::string_view name) {
  for (const DType type : kAllTypes) {
    if (name_of(type) == name) return type;
  }
  return DType::kNone;
}

/// An input is None, or a tuple that starts with its type's name and its shape.
template <class Extent, class Convert>
BasicShape<Extent> shape_of(const Operator& op, std::size_t position, nb::handle input,
                            const Convert& convert) {
  const nb::object extents = input[1];
  if (nb::len(extents) > kMaxRank) {
    throw ArgumentError(op.name, op.signature.input_at(position).name,
                        text("expected at most ", kMaxRank, " dimensions, got ", nb::len(extents)));
  }
  BasicShape<Extent> shape;
  for (const nb::handle extent : extents) shape.push_back(convert(extent));
  return shape;
}

struct Types {
  std::vector<DType> inputs;
  std::vector<DType> outputs;
};

/// Raises TypeError, where a bad shape or attribute raises ValueError.
Types checked_types(const BoundOperator& bound, const nb::list& inputs) {
  const Operator& op = bound.op();
  Types types;
  types.inputs.resize(inputs.size());
  try {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const nb::object input = inputs[i];
      if (input.is_none()) continue;
      const nb::object name = input[0];
      types.inputs[i] = type_named(nb::cast<std::string_view>(name));
      if (types.inputs[i] != DType::kNone) continue;
      throw ArgumentError(op.name, op.signature.input_at(i).name,
                          text("there is no kernel for ", nb::cast<std::string_view>(name)));
    }
    types.outputs = bound.output_types(types.inputs);
  } catch (const InvalidArgument& error) {
    throw nb::type_error(error.what());
  }
  return types;
}

/// Arithmetic on any Python object that can add and multiply, such as torch.SymInt.
class PythonAlgebra final : public DimAlgebra {
 public:
  Dim dim_of(nb::handle extent) {
    if (nb::isinstance<nb::int_>(extent)) return nb::cast<std::int64_t>(extent);
    symbols_.push_back(nb::borrow(extent));
    return Dim::symbolic(extent.ptr(), this);
  }

  [[nodiscard]] nb::object object_of(const Dim& dim) const {
    if (dim.is_counted()) return nb::none();
    for (const nb::object& symbol : symbols_) {
      if (symbol.ptr() == dim.symbol()) return symbol;
    }
    return nb::int_(dim.number());
  }

  Dim add(const Dim& a, const Dim& b) override { return dim_of(object_of(a) + object_of(b)); }
  Dim multiply(const Dim& a, const Dim& b) override { return dim_of(object_of(a) * object_of(b)); }

 private:
  std::vector<nb::object> symbols_;
};

nb::list describe(std::string_view name, const nb::dict& attributes, const nb::list& inputs) {
  const auto bound = bind_operator(name, attributes);
  const Types types = checked_types(*bound, inputs);
  PythonAlgebra algebra;
  std::vector<std::optional<SymbolicShape>> input_shapes(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (types.inputs[i] == DType::kNone) continue;
    input_shapes[i] =
        shape_of<Dim>(bound->op(), i, inputs[i], [&](nb::handle extent) { return algebra.dim_of(extent); });
  }
  const std::vector<SymbolicShape> shapes = bound->output_shapes(input_shapes);
  nb::list outputs;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    outputs.append(nb::make_tuple(to_str(name_of(types.outputs[i])), to_tuple(shapes[i], [&](const Dim& dim) {
                                    return algebra.object_of(dim);
                                  })));
  }
  return outputs;
}

class PythonAllocator final : public Allocator {
 public:
  /// `allocate` gives a new array and its memory.
  PythonAllocator(nb::handle allocate, MissingAxes missing) : allocate_(allocate), missing_(missing) {}

  [[nodiscard]] Allocation output(std::size_t position, const Output& output) const override {
    return make(missing_.trimmed(position, output.shape), output.dtype);
  }

  [[nodiscard]] Allocation gpu_workspace(std::size_t bytes) const override {
    return make({static_cast<std::int64_t>(bytes)}, DType::kUInt8);
  }

 private:
  [[nodiscard]] Allocation make(const Shape& shape, DType dtype) const {
    const nb::object made = allocate_(to_tuple(shape, std::identity()), to_str(name_of(dtype)));
    return {made[0], pointer_of(made[1])};
  }

  nb::handle allocate_;
  MissingAxes missing_;
};

/// A view is a type's name, a shape, memory, and strides or None.
Input tensor_in(const Operator& op, std::size_t position, nb::handle view) {
  const auto number = [](nb::handle item) { return nb::cast<std::int64_t>(item); };
  Input tensor{pointer_of(view[2]), type_named(nb::cast<std::string_view>(nb::object(view[0]))),
               shape_of<std::int64_t>(op, position, view, number)};
  if (const nb::object steps = view[3]; !steps.is_none()) {
    for (const nb::handle step : steps) tensor.strides.push_back(number(step));
  }
  return tensor;
}

nb::list run(std::string_view name, const nb::list& views, const nb::dict& attributes,
             const nb::list& targets, const nb::tuple& batchless, const nb::tuple& squeezed,
             nb::handle allocate, int device, std::uintptr_t stream, int max_threads) {
  const auto bound = bind_operator(name, attributes);
  static_cast<void>(checked_types(*bound, views));
  Request request{.missing = {batchless, squeezed},
                  .inputs = std::vector<Input>(views.size()),
                  .device = device,
                  .context = {.device = device == kCpu ? Device::kCpu : Device::kCuda,
                              .stream = pointer_to(stream),
                              .max_threads = max_threads}};
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    if (const nb::object view = views[i]; !view.is_none()) {
      request.inputs[i] = tensor_in(bound->op(), i, view);
      request.missing.complete(i, request.inputs[i]);
    }
  }
  for (const nb::handle pair : targets) {
    std::optional<Target>& target = request.targets.emplace_back();
    if (!pair.is_none()) target = Target{pair[0], tensor_in(bound->op(), 0, pair[1])};
  }
  const cuda::DeviceScope scope(device);  // A plan may ask the device about itself.
  return allocate_and_run(*bound, bound->plan(request.inputs, request.context.device), request,
                          PythonAllocator(allocate, request.missing));
}

}  // namespace

void bind_long_way(nb::module_& module) {
  module.def("describe", &describe);
  module.def("run", &run);
}

}  // namespace perceptops::python
