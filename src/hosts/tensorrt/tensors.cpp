#include "hosts/tensorrt/tensors.h"

#include <algorithm>
#include <array>

namespace perceptops::tensorrt {
namespace {

struct TypePair {
  DType ours;
  trt::DataType theirs;
};

constexpr std::array kTypes{
    TypePair{DType::kFloat32, trt::DataType::kFLOAT}, TypePair{DType::kFloat16, trt::DataType::kHALF},
    TypePair{DType::kBFloat16, trt::DataType::kBF16}, TypePair{DType::kInt32, trt::DataType::kINT32},
    TypePair{DType::kInt64, trt::DataType::kINT64},   TypePair{DType::kUInt8, trt::DataType::kUINT8},
    TypePair{DType::kBool, trt::DataType::kBOOL}};

template <class Dims>
auto extents_of(const Dims& dims) {
  expect_between("rank", dims.nbDims, 0, kMaxRank);
  return std::span(dims.d).first(static_cast<std::size_t>(dims.nbDims));
}

}  // namespace

DType find_type(trt::DataType type) {
  const auto* found = std::ranges::find(kTypes, type, &TypePair::theirs);
  return found == kTypes.end() ? DType::kNone : found->ours;
}

DType type_of(trt::DataType type) {
  const DType found = find_type(type);
  if (found == DType::kNone) {
    reject("tensor type", "float32, float16, bfloat16, int32, int64, uint8 or bool",
           text("TensorRT's DataType ", static_cast<int>(type)));
  }
  return found;
}

trt::DataType tensorrt_type(DType type) { return std::ranges::find(kTypes, type, &TypePair::ours)->theirs; }

Shape shape_of(const trt::Dims& dims) {
  const auto extents = extents_of(dims);
  return {extents.begin(), extents.end()};
}

SymbolicShape Expressions::read(const trt::DimsExprs& dims) {
  SymbolicShape shape;
  for (const trt::IDimensionExpr* expression : extents_of(dims)) shape.push_back(dim_of(expression));
  return shape;
}

trt::DimsExprs Expressions::write(const SymbolicShape& shape) {
  trt::DimsExprs dims{};
  for (const Dim& dim : shape) dims.d[dims.nbDims++] = &expression_of(dim);
  return dims;
}

Dim Expressions::add(const Dim& a, const Dim& b) {
  return dim_of(builder_->operation(trt::DimensionOperation::kSUM, expression_of(a), expression_of(b)));
}

Dim Expressions::multiply(const Dim& a, const Dim& b) {
  return dim_of(builder_->operation(trt::DimensionOperation::kPROD, expression_of(a), expression_of(b)));
}

Dim Expressions::dim_of(const trt::IDimensionExpr* expression) {
  if (expression == nullptr) reject("extent", "an expression", "null");
  return expression->isConstant() ? Dim(expression->getConstantValue()) : Dim::symbolic(expression, this);
}

const trt::IDimensionExpr& Expressions::expression_of(const Dim& dim) {
  const auto* expression =
      dim.known() ? builder_->constant(dim.number()) : static_cast<const trt::IDimensionExpr*>(dim.symbol());
  if (expression == nullptr) reject("extent", "one that TensorRT can express", dim);
  return *expression;
}

}  // namespace perceptops::tensorrt
