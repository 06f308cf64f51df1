#include <nanobind/stl/string_view.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "core/operator.h"
#include "core/strides.h"
#include "hosts/python/address.h"
#include "hosts/python/attributes.h"
#include "hosts/python/bindings.h"
#include "hosts/python/cuda.h"
#include "hosts/python/memory.h"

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

/// What `allocate` gave: an array with its address, or one that is a buffer.
struct Allocation {
  explicit Allocation(const nb::object& made) {
    const bool has_address = nb::isinstance<nb::tuple>(made);
    array = has_address ? nb::object(made[0]) : made;
    data = pointer_of(has_address ? nb::object(made[1]) : made);
  }

  nb::object array;
  void* data;
};

nb::list allocate_and_run(const BoundOperator& bound, std::span<const Input> inputs, nb::handle allocate,
                          Context context) {
  Plan plan = bound.plan(inputs, context.device);
  context.workspace_bytes = plan.workspace.preferred;
  const bool on_cpu = context.device == Device::kCpu;
  nb::list arrays;
  for (Output& output : plan.outputs) {
    const auto shape = to_tuple(output.shape, std::identity());
    const Allocation made(allocate(shape, to_str(name_of(output.dtype))));
    arrays.append(made.array);
    output.data = made.data;
    if (on_cpu) ask_for_huge_pages(made.data, output.bytes());
  }
  const HostWorkspace own = host_workspace(on_cpu ? context.workspace_bytes : 0);
  context.workspace = own.get();
  std::optional<Allocation> workspace;
  if (!on_cpu && context.workspace_bytes > 0) {
    context.workspace = workspace.emplace(allocate(nb::make_tuple(context.workspace_bytes), "uint8")).data;
  }
  {
    const nb::gil_scoped_release release;
    bound.run_planned(inputs, plan.outputs, Call{context});
  }
  return arrays;
}

nb::list run(std::string_view name, const nb::dict& attributes, const nb::list& given, nb::handle allocate,
             int device, std::uintptr_t stream, int max_threads) {
  const auto bound = bind_operator(name, attributes);
  const Types types = checked_types(*bound, given);
  std::vector<Input> inputs(given.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (types.inputs[i] == DType::kNone) continue;
    const nb::object input = given[i];
    const auto number = [](nb::handle item) { return nb::cast<std::int64_t>(item); };
    Input& tensor = inputs[i];
    tensor = {pointer_of(input[2]), types.inputs[i], shape_of<std::int64_t>(bound->op(), i, input, number)};
    if (const nb::object steps = input[3]; !steps.is_none()) {
      for (const nb::handle step : steps) tensor.strides.push_back(number(step));
      if (is_dense(tensor.shape, tensor.strides)) tensor.strides = {};
    }
  }
  const cuda::DeviceScope scope(device);
  return allocate_and_run(*bound, inputs, allocate,
                          {.device = device < 0 ? Device::kCpu : Device::kCuda,
                           .stream = pointer_to(stream),
                           .max_threads = max_threads});
}

}  // namespace

void bind_calls(nb::module_& module) {
  module.def("describe", &describe);
  module.def("run", &run);
}

}  // namespace perceptops::python
