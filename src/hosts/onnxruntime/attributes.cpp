#include "hosts/onnxruntime/attributes.h"

#include <algorithm>

namespace perceptops::onnxruntime {
namespace {

using OptionalValue = std::optional<AttributeValue>;

template <class Number>
AttributeValue widened(const Number* numbers, std::size_t count) {
  AttributeValue value(count);
  std::transform(numbers, numbers + count, value.begin(), [](Number n) { return static_cast<double>(n); });
  return value;
}

std::optional<std::string> string_attribute(const OrtKernelInfo* node, const char* name) {
  return read_string([&](char* out, std::size_t* size) {
    return api().KernelInfoGetAttribute_string(node, name, out, size);
  });
}

template <class Number, class Function>
OptionalValue number_attribute(Function read, const OrtKernelInfo* node, const char* name) {
  Number number{};
  return succeeded(read(node, name, &number)) ? OptionalValue(widened(&number, 1)) : std::nullopt;
}

template <class Number, class Function>
OptionalValue list_attribute(Function read, const OrtKernelInfo* node, const char* name) {
  const auto list =
      read_list<Number>([&](Number* out, std::size_t* size) { return read(node, name, out, size); });
  return list ? OptionalValue(widened(list->data(), list->size())) : std::nullopt;
}

OptionalValue tensor_attribute(const OrtKernelInfo* node, const char* name) {
  auto* allocator = result_of<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
  OrtValue* found = nullptr;
  if (!succeeded(api().KernelInfoGetAttribute_tensor(node, name, allocator, &found))) return std::nullopt;
  const Owned<OrtValue> tensor(found);
  const auto info = type_and_shape_of(tensor.get());
  const auto count = result_of<std::size_t>(api().GetTensorShapeElementCount, info.get());
  const void* data = data_of(tensor.get());
  switch (const ONNXTensorElementDataType type = element_type_of(info.get())) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return widened(static_cast<const float*>(data), count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
      return widened(static_cast<const double*>(data), count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32:
      return widened(static_cast<const std::int32_t*>(data), count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
      return widened(static_cast<const std::int64_t*>(data), count);
    default:
      reject(name, "float32, float64, int32 or int64 numbers", onnx_type_name(type));
  }
}

/// The runtime does not tell an attribute's type, so each is tried.
OptionalValue attribute(const OrtKernelInfo* node, const char* name) {
  if (auto value = number_attribute<std::int64_t>(api().KernelInfoGetAttribute_int64, node, name))
    return value;
  if (auto value = number_attribute<float>(api().KernelInfoGetAttribute_float, node, name)) return value;
  if (auto value = tensor_attribute(node, name)) return value;
  if (const auto words = string_attribute(node, name)) reject(name, "a number", text('"', *words, '"'));
  // Some releases answer with an empty list where the type is the other one.
  auto integers = list_attribute<std::int64_t>(api().KernelInfoGetAttributeArray_int64, node, name);
  auto floats = list_attribute<float>(api().KernelInfoGetAttributeArray_float, node, name);
  return floats && (!integers || integers->empty()) ? floats : integers;
}

/// Empty if the attribute is of another type.
template <class Number>
AttributeValue numbers_of(const OrtOpAttr* found, OrtOpAttrType type) {
  std::vector<Number> numbers(1);
  std::size_t bytes = 0;
  const auto read = [&] {
    return succeeded(api().ReadOpAttr(found, type, numbers.data(), numbers.size() * sizeof(Number), &bytes));
  };
  if (!read()) {
    if (bytes <= sizeof(Number)) return {};
    numbers.resize(bytes / sizeof(Number));
    if (!read()) return {};
  }
  return widened(numbers.data(), bytes / sizeof(Number));
}

OptionalValue attribute(const OrtShapeInferContext* node, const char* name) {
  const OrtOpAttr* found = nullptr;
  if (!succeeded(api().ShapeInferContext_GetAttribute(node, name, &found))) return std::nullopt;
  AttributeValue value = numbers_of<std::int64_t>(found, ORT_OP_ATTR_INT);
  if (value.empty()) value = numbers_of<float>(found, ORT_OP_ATTR_FLOAT);
  if (value.empty()) value = numbers_of<std::int64_t>(found, ORT_OP_ATTR_INTS);
  if (value.empty()) value = numbers_of<float>(found, ORT_OP_ATTR_FLOATS);
  return value;
}

template <class Source>
Attributes attributes_of(const ResolvedNode& type, const Source* node) {
  Attributes attributes;
  for (const AttributeSpec& spec : type.attributes) {
    const std::string name(spec.name);
    if (auto value = attribute(node, name.c_str())) attributes.emplace(name, std::move(*value));
  }
  return attributes;
}

/// Another version of a plugin may compute something else.
void check_version(const Node& served, const OrtKernelInfo* node) {
  const auto version = string_attribute(node, "plugin_version");
  if (version && !version->empty() && std::ranges::count(served.versions, *version) == 0) {
    reject("plugin_version", text("one of ", list_text(served.versions)), *version);
  }
}

}  // namespace

BoundNode bind_node(const ResolvedNode& type, const OrtKernelInfo* node) {
  return {type, on_behalf_of(type.node->name, [&] {
            check_version(*type.node, node);
            return attributes_of(type, node);
          })};
}

BoundNode bind_node(const ResolvedNode& type, const OrtShapeInferContext* node) {
  return {type, attributes_of(type, node)};
}

}  // namespace perceptops::onnxruntime
