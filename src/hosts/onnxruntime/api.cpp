#include "hosts/onnxruntime/api.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/errors.h"

namespace perceptops::onnxruntime {
namespace {

std::atomic<const OrtApi*>& adopted() {
  static std::atomic<const OrtApi*> runtime{nullptr};
  return runtime;
}

struct ElementType {
  ONNXTensorElementDataType onnx;
  DType dtype;
};

constexpr std::array kElementTypes{ElementType{ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, DType::kNone},
                                   ElementType{ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, DType::kFloat32},
                                   ElementType{ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, DType::kFloat16},
                                   ElementType{ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, DType::kBFloat16},
                                   ElementType{ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, DType::kInt32},
                                   ElementType{ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, DType::kInt64},
                                   ElementType{ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, DType::kUInt8},
                                   ElementType{ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, DType::kBool}};

}  // namespace

const OrtApi& api() { return *adopted(); }

bool adopt_api(const OrtApi& runtime) {
  const OrtApi* previous = nullptr;
  return adopted().compare_exchange_strong(previous, &runtime) || previous == &runtime;
}

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api().GetErrorMessage(status);
  api().ReleaseStatus(status);
  throw Error(message);
}

bool succeeded(OrtStatus* status) {
  if (status == nullptr) return true;
  api().ReleaseStatus(status);
  return false;
}

DType dtype_of(ONNXTensorElementDataType type) {
  const auto* found = std::ranges::find(kElementTypes, type, &ElementType::onnx);
  return found == kElementTypes.end() ? DType::kNone : found->dtype;
}

ONNXTensorElementDataType onnx_type_of(DType dtype) {
  return std::ranges::find(kElementTypes, dtype, &ElementType::dtype)->onnx;
}

std::string onnx_type_name(ONNXTensorElementDataType type) {
  static constexpr std::array kNames{"no type", "float32", "uint8", "int8",    "uint16",  "int16",  "int32",
                                     "int64",   "string",  "bool",  "float16", "float64", "uint32", "uint64"};
  const auto number = static_cast<std::size_t>(type);
  return number < kNames.size() ? kNames[number] : text("ONNX element type ", number);
}

ONNXTensorElementDataType element_type_of(const OrtTensorTypeAndShapeInfo* info) {
  return result_of<ONNXTensorElementDataType>(api().GetTensorElementType, info);
}

std::vector<std::int64_t> extents_of(const OrtTensorTypeAndShapeInfo* info) {
  std::vector<std::int64_t> extents(result_of<std::size_t>(api().GetDimensionsCount, info));
  if (!extents.empty()) check(api().GetDimensions(info, extents.data(), extents.size()));
  return extents;
}

Owned<OrtTensorTypeAndShapeInfo> type_and_shape_of(const OrtValue* tensor) {
  return Owned<OrtTensorTypeAndShapeInfo>(
      result_of<OrtTensorTypeAndShapeInfo*>(api().GetTensorTypeAndShape, tensor));
}

void* data_of(const OrtValue* tensor) {
  // Version 18 of the API has no accessor for constant data.
  return result_of<void*>(api().GetTensorMutableData, const_cast<OrtValue*>(tensor));
}

}  // namespace perceptops::onnxruntime
