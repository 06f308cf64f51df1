#include "hosts/python/short_way.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cstdint>

#include "hosts/python/attributes.h"

namespace perceptops::python {

class ShortWay::RecipeAllocator final : public Allocator {
 public:
  RecipeAllocator(const ShortWay& way, const Recipe& recipe, const Request& request)
      : way_(way), recipe_(recipe), request_(request) {}

  [[nodiscard]] Allocation output(std::size_t position, const Output& output) const override {
    const nb::object& known = recipe_.outputs[position];
    if (known.is_valid()) return way_.allocate(known, request_.device);
    return way_.allocate(way_.arguments_for(request_.missing.trimmed(position, output.shape), output.dtype),
                         request_.device);
  }

  [[nodiscard]] Allocation gpu_workspace(std::size_t /*bytes*/) const override {
    return way_.allocate(recipe_.workspace, request_.device);
  }

 private:
  const ShortWay& way_;
  const Recipe& recipe_;
  const Request& request_;
};

nb::object ShortWay::run(std::string_view name, const nb::list& arrays, const nb::dict& attributes,
                         nb::handle out, const nb::tuple& batchless, const nb::tuple& squeezed) {
  Request request{.missing = {batchless, squeezed}};
  if (!read_inputs(arrays, request)) return nb::none();
  const std::optional<Context> context = context_on(request.device);
  Key key;
  if (!context || !add_to_key(key, name, attributes)) return nb::none();
  request.context = *context;
  key.add(context->device);
  key.add(request.missing.bits());
  for (const Input& input : request.inputs) {
    key.add(input.dtype);
    key.add_all(input.shape);
    key.add_all(input.strides);
  }
  const auto recipe = recipes_.find_or_make(key, [&] { return make_recipe(name, attributes, request); });
  if (!recipe) return nb::none();
  if (!out.is_none()) request.targets = targets_in(out, request.device);
  return allocate_and_run(*recipe->bound, recipe->plan, request, RecipeAllocator(*this, *recipe, request));
}

bool ShortWay::read_inputs(const nb::list& arrays, Request& request) const {
  request.inputs.resize(arrays.size());
  std::optional<int> device;
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    const nb::object array = arrays[i];
    if (array.is_none()) continue;
    const std::optional<View> seen = view(array);
    if (!seen || seen->device != device.value_or(seen->device) || !is_aligned(seen->tensor)) return false;
    if (seen->tensor.shape.rank() == kMaxRank && request.missing.bits() != 0) return false;
    device = seen->device;
    request.inputs[i] = seen->tensor;
    request.missing.complete(i, request.inputs[i]);
  }
  request.device = device.value_or(kCpu);
  return device.has_value();
}

std::vector<std::optional<Target>> ShortWay::targets_in(nb::handle out, int device) const {
  std::vector<std::optional<Target>> targets;
  for (const nb::handle array : out) {
    std::optional<Target>& target = targets.emplace_back();
    if (array.is_none()) continue;
    const std::optional<View> seen = view(array);
    if (!seen || seen->device != device || !seen->writable) return {};
    target = Target{nb::borrow(array), seen->tensor};
  }
  return targets;
}

nb::object ShortWay::arguments_for(const Shape& shape, DType dtype) const {
  return allocation_arguments(shape, types_[to_str(name_of(dtype))]);
}

std::shared_ptr<const ShortWay::Recipe> ShortWay::make_recipe(std::string_view name,
                                                              const nb::dict& attributes,
                                                              const Request& request) const {
  auto recipe = std::make_shared<Recipe>();
  try {
    recipe->bound = bind_operator(name, attributes);
    recipe->plan = recipe->bound->plan(request.inputs, request.context.device);
  } catch (const InvalidArgument&) {
    return nullptr;
  }
  for (std::size_t i = 0; i < recipe->plan.outputs.size(); ++i) {
    const Output& output = recipe->plan.outputs[i];
    if (!types_.contains(to_str(name_of(output.dtype)))) return nullptr;
    const bool is_known = std::ranges::count(output.shape, kCountedExtent) == 0;
    recipe->outputs.push_back(is_known ? arguments_for(request.missing.trimmed(i, output.shape), output.dtype)
                                       : nb::object());
  }
  recipe->workspace =
      arguments_for({static_cast<std::int64_t>(recipe->plan.workspace.preferred)}, DType::kUInt8);
  return recipe;
}

void bind_short_ways(nb::module_& module) {
  nb::class_<ShortWay>(module, "_ShortWay")
      .def("run", &ShortWay::run, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  bind_short_numpy(module);
  bind_short_torch(module);
}

}  // namespace perceptops::python
