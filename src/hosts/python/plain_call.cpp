#include "hosts/python/plain_call.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cstdint>

#include "core/strides.h"
#include "hosts/python/attributes.h"
#include "hosts/python/cuda.h"
#include "hosts/python/memory.h"

namespace perceptops::python {
namespace {

bool is_among(std::size_t position, const nb::tuple& positions) {
  bool found = false;
  for (const nb::handle item : positions) found = found || nb::cast<std::size_t>(item) == position;
  return found;
}

Shape with_first(std::int64_t first, const Shape& rest) {
  Shape shape{first};
  for (const std::int64_t extent : rest) shape.push_back(extent);
  return shape;
}

/// Brings a tensor to the form that operators take. False if none can read it.
bool prepare(Input& tensor, bool batchless) {
  if (batchless) {
    if (tensor.shape.rank() == kMaxRank) return false;
    tensor.shape = with_first(1, tensor.shape);
    tensor.strides = with_first(0, tensor.strides);
  }
  if (is_dense(tensor.shape, tensor.strides)) tensor.strides = {};
  if (tensor.data == nullptr) return std::ranges::count(tensor.shape, 0) > 0;
  return reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.dtype) == 0;
}

}  // namespace

nb::object PlainCaller::call(std::string_view name, const nb::dict& attributes, const nb::list& arrays,
                             const nb::tuple& batchless, const nb::tuple& squeezed) {
  Key key;
  if (!add_to_key(key, name, attributes)) return nb::none();
  std::vector<Input> inputs(arrays.size());
  std::optional<int> device;
  key.add(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const nb::object array = arrays[i]; !array.is_none()) {
      const std::optional<View> seen = view(array);
      if (!seen || seen->device != device.value_or(seen->device)) return nb::none();
      device = seen->device;
      inputs[i] = seen->tensor;
      if (!prepare(inputs[i], is_among(i, batchless))) return nb::none();
    }
    key.add(inputs[i].dtype);
    key.add_all(inputs[i].shape);
    key.add_all(inputs[i].strides);
  }
  if (!device) return nb::none();
  const std::optional<Context> context = context_on(*device);
  if (!context) return nb::none();

  const bool drops_batch = is_among(0, batchless);
  key.add(context->device);
  key.add(drops_batch);
  for (const nb::handle position : squeezed) key.add(nb::cast<int>(position));
  const auto recipe = recipes_.find_or_make(
      key, [&] { return make_recipe(name, attributes, inputs, context->device, drops_batch, squeezed); });
  return recipe ? run(*recipe, inputs, *device, *context) : nb::none();
}

std::shared_ptr<const PlainCaller::Recipe> PlainCaller::make_recipe(std::string_view name,
                                                                    const nb::dict& attributes,
                                                                    std::span<const Input> inputs,
                                                                    Device device, bool batchless,
                                                                    const nb::tuple& squeezed) const {
  auto recipe = std::make_shared<Recipe>();
  try {
    recipe->bound = bind_operator(name, attributes);
    recipe->plan = recipe->bound->plan(inputs, device);
  } catch (const InvalidArgument&) {
    return nullptr;
  }
  for (std::size_t i = 0; i < recipe->plan.outputs.size(); ++i) {
    const Output& output = recipe->plan.outputs[i];
    const Shape& full = output.shape;
    const Shape shape(full.begin() + int{batchless}, full.end() - int{is_among(i, squeezed)});
    const nb::str type = to_str(name_of(output.dtype));
    if (!types_.contains(type) || element_count(shape) != element_count(full)) return nullptr;
    recipe->outputs.push_back(allocation_arguments(shape, types_[type]));
  }
  if (const std::size_t bytes = recipe->plan.workspace.preferred; device == Device::kCuda && bytes > 0) {
    recipe->workspace = allocation_arguments({static_cast<std::int64_t>(bytes)}, types_["uint8"]);
  }
  return recipe;
}

nb::object PlainCaller::run(const Recipe& recipe, std::span<const Input> inputs, int device,
                            Context context) const {
  std::vector<Output> outputs = recipe.plan.outputs;
  nb::list results;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Allocation made = allocate(recipe.outputs[i], device);
    results.append(made.array);
    outputs[i].data = made.data;
    if (device == kCpu) ask_for_huge_pages(made.data, outputs[i].bytes());
  }
  context.workspace_bytes = recipe.plan.workspace.preferred;
  const Allocation on_gpu = recipe.workspace.is_valid() ? allocate(recipe.workspace, device) : Allocation{};
  const HostWorkspace on_cpu = host_workspace(device == kCpu ? context.workspace_bytes : 0);
  context.workspace = device == kCpu ? on_cpu.get() : on_gpu.data;
  {
    const nb::gil_scoped_release release;
    const cuda::DeviceScope scope(device);
    recipe.bound->run_planned(inputs, outputs, Call{context});
  }
  return results;
}

void bind_plain_calls(nb::module_& module) {
  nb::class_<PlainCaller>(module, "_PlainCaller").def("call", &PlainCaller::call);
  bind_plain_numpy(module);
  bind_plain_torch(module);
}

}  // namespace perceptops::python
