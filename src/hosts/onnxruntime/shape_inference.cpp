#include "hosts/onnxruntime/shape_inference.h"

#include <atomic>

#include "hosts/onnxruntime/attributes.h"

namespace perceptops::onnxruntime {
namespace {

/// A named extent's symbol is its name, which lives as long as `info`.
SymbolicShape shape_of(const OrtTensorTypeAndShapeInfo* info) {
  const std::vector<std::int64_t> extents = extents_of(info);
  std::vector<const char*> names(extents.size());
  check(api().GetSymbolicDimensions(info, names.data(), names.size()));
  SymbolicShape shape;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const bool named = names[axis] != nullptr && *names[axis] != '\0';
    shape.push_back(extents[axis] >= 0 ? Dim(extents[axis])
                                       : Dim::symbolic(named ? names[axis] : nullptr, nullptr));
  }
  return shape;
}

/// The runtime would take an unknown extent without a name for the number -1, and it shares buffers between
/// extents of one name. So each gets a name of its own.
std::string name_for(const Dim& dim) {
  static std::atomic<std::uint64_t> count{0};
  if (dim.known()) return "";
  return dim.symbol() != nullptr ? static_cast<const char*>(dim.symbol()) : text("perceptops_", count++);
}

void set_output(const OrtShapeInferContext* node, std::size_t index, DType dtype,
                const SymbolicShape& shape) {
  std::vector<std::int64_t> extents;
  std::vector<std::string> names;
  for (const Dim& dim : shape) {
    extents.push_back(dim.known() ? dim.number() : -1);
    names.push_back(name_for(dim));
  }
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), [](const std::string& name) { return name.c_str(); });

  const Owned<OrtTensorTypeAndShapeInfo> info(
      result_of<OrtTensorTypeAndShapeInfo*>(api().CreateTensorTypeAndShapeInfo));
  check(api().SetTensorElementType(info.get(), onnx_type_of(dtype)));
  check(api().SetDimensions(info.get(), extents.data(), extents.size()));
  check(api().SetSymbolicDimensions(info.get(), pointers.data(), pointers.size()));
  check(api().ShapeInferContext_SetOutputTypeShape(node, index, info.get()));
}

void set_outputs(const BoundNode& bound, const OrtShapeInferContext* node) {
  const auto count = result_of<std::size_t>(api().ShapeInferContext_GetInputCount, node);
  std::vector<DType> types(count, DType::kNone);
  std::vector<std::optional<SymbolicShape>> shapes(count);
  for (std::size_t i = 0; i < count; ++i) {
    OrtTensorTypeAndShapeInfo* info = nullptr;
    if (!succeeded(api().ShapeInferContext_GetInputTypeShape(node, i, &info)) || info == nullptr) continue;
    types[i] = dtype_of(element_type_of(info));
    if (types[i] == DType::kNone) continue;
    if (extents_of(info).empty()) return;  // An unknown rank shows as rank 0.
    shapes[i] = shape_of(info);
  }
  const std::vector<DType> output_types = bound.output_types(types);
  const std::vector<SymbolicShape> output_shapes = bound.output_shapes(shapes);
  for (std::size_t i = 0; i < output_types.size(); ++i)
    set_output(node, i, output_types[i], output_shapes[i]);
}

}  // namespace

void infer_shapes(const ResolvedNode& type, const OrtShapeInferContext* node) {
  try {
    set_outputs(bind_node(type, node), node);
  } catch (const InvalidArgument&) {
    return;
  }
}

}  // namespace perceptops::onnxruntime
