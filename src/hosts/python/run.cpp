#include "hosts/python/run.h"

#include <algorithm>
#include <limits>

#include "core/errors.h"
#include "core/strides.h"
#include "hosts/python/cuda.h"
#include "hosts/python/memory.h"

namespace perceptops::python {
namespace {

constexpr std::size_t kMostPositions = std::numeric_limits<std::uint32_t>::digits;

std::uint32_t as_bits(const nb::tuple& positions) {
  std::uint32_t bits = 0;
  for (const nb::handle item : positions) {
    const auto position = nb::cast<std::size_t>(item);
    if (position >= kMostPositions) throw nb::index_error("only the first 32 tensors can lack an axis");
    bits |= 1U << position;
  }
  return bits;
}

bool has(std::uint32_t bits, std::size_t position) {
  return position < kMostPositions && ((bits >> position) & 1U) != 0;
}

Shape with_first(std::int64_t first, const Shape& rest) {
  Shape shape{first};
  for (const std::int64_t extent : rest) shape.push_back(extent);
  return shape;
}

/// The addresses from a tensor's first element to just past its last.
struct Reach {
  explicit Reach(const Input& tensor) : first(reinterpret_cast<std::uintptr_t>(tensor.data)), end(first) {
    if (!tensor.present() || element_count(tensor.shape) == 0) return;
    const Shape strides = strides_of(tensor);
    std::int64_t last = 0;
    for (int axis = 0; axis < tensor.shape.rank(); ++axis) last += (tensor.shape[axis] - 1) * strides[axis];
    end += static_cast<std::size_t>(last + 1) * size_of(tensor.dtype);
  }

  [[nodiscard]] bool meets(const Reach& other) const {
    return std::max(first, other.first) < std::min(end, other.end);
  }

  std::uintptr_t first;
  std::uintptr_t end;
};

bool targets_fit(const Operator& op, const Request& request, std::span<const Output> outputs) {
  if (request.targets.size() != outputs.size()) return false;
  std::vector<Reach> taken;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Target>& target = request.targets[i];
    if (!target) continue;
    const Input& tensor = target->tensor;
    if (tensor.dtype != outputs[i].dtype || tensor.shape != request.missing.trimmed(i, outputs[i].shape) ||
        !is_dense(tensor.shape, strides_of(tensor)) || !is_aligned(tensor)) {
      return false;
    }
    const Reach reach(tensor);
    if (std::ranges::any_of(taken, [&](const Reach& other) { return reach.meets(other); })) {
      throw ArgumentError(op.name, "out",
                          "expected separate memory for each result, got tensors that overlap");
    }
    taken.push_back(reach);
    if (std::ranges::any_of(request.inputs, [&](const Input& input) { return reach.meets(Reach(input)); })) {
      return false;
    }
  }
  return true;
}

}  // namespace

MissingAxes::MissingAxes(const nb::tuple& batchless, const nb::tuple& squeezed)
    : batchless_(as_bits(batchless)), squeezed_(as_bits(squeezed)) {}

void MissingAxes::complete(std::size_t position, Input& input) const {
  if (input.strides.rank() > 0 && is_dense(input.shape, input.strides)) input.strides = {};
  if (!has(batchless_, position)) return;
  input.shape = with_first(1, input.shape);
  if (input.strides.rank() > 0) input.strides = with_first(0, input.strides);
}

Shape MissingAxes::trimmed(std::size_t position, const Shape& shape) const {
  const int first = int{has(batchless_, 0)};
  const int last = int{has(squeezed_, position)};
  if (shape.rank() < first + last || (first == 1 && shape[0] != 1) ||
      (last == 1 && shape[shape.rank() - 1] != 1)) {
    throw Error(text("an output of shape ", list_text(shape), " has no axis of length one to lose"));
  }
  const Shape kept(shape.begin() + first, shape.end() - last);
  return kept;
}

bool is_aligned(const Input& tensor) {
  if (tensor.data == nullptr) return std::ranges::count(tensor.shape, 0) > 0;
  return reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.dtype) == 0;
}

nb::list allocate_and_run(const BoundOperator& bound, const Plan& plan, const Request& request,
                          const Allocator& allocator) {
  const bool on_cpu = request.device == kCpu;
  const std::size_t bytes = plan.workspace.preferred;
  const HostWorkspace host = host_workspace(on_cpu ? bytes : 0);
  const Allocation gpu = on_cpu || bytes == 0 ? Allocation{} : allocator.gpu_workspace(bytes);
  Call call{request.context};
  call.context.workspace = on_cpu ? host.get() : gpu.data;
  call.context.workspace_bytes = bytes;
  const auto without_gil = [&](const auto& work) {
    const nb::gil_scoped_release release;
    const cuda::DeviceScope scope(request.device);
    return work();
  };

  std::vector<Output> outputs =
      bound.op().counted ? without_gil([&] { return bound.count(request.inputs, call); }) : plan.outputs;
  const bool uses_targets = targets_fit(bound.op(), request, outputs);
  nb::list arrays;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (const Target* target = uses_targets && request.targets[i] ? &*request.targets[i] : nullptr) {
      arrays.append(target->array);
      outputs[i].data = const_cast<void*>(target->tensor.data);
      continue;
    }
    const Allocation made = allocator.output(i, outputs[i]);
    arrays.append(made.array);
    outputs[i].data = made.data;
    if (!on_cpu) continue;
    ask_for_huge_pages(made.data, outputs[i].bytes());
    if (bound.op().signature.outputs[i].mostly_zero)
      call.zeroed = zero_by_dropping_pages(made.data, outputs[i].bytes());
  }
  without_gil([&] { bound.run_planned(request.inputs, outputs, call); });
  return arrays;
}

}  // namespace perceptops::python
