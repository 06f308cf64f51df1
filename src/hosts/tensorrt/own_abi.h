#pragma once

#include <cstddef>
#include <cstdint>

// The part of TensorRT's binary interface that a plugin touches, for machines without NVIDIA's headers. It is
// the same from 10.0 to 11.1. The order of members fixes offsets and virtual slots, and the names of classes
// fix run-time type information, so neither may change. tests/tensorrt compares all of it with NVIDIA's.
//
// NOLINTBEGIN: another library's interface dictates these names, widths and arrays

struct CUstream_st;
using cudaStream_t = CUstream_st*;

namespace nvinfer1 {

// Tensors. Enumerations list only the values that the adapter or its tests use.

enum class DataType : std::int32_t { kFLOAT, kHALF, kINT8, kINT32, kBOOL, kUINT8, kBF16 = 7, kINT64 };
enum class TensorFormat : std::int32_t { kLINEAR, kCHW2 };

struct Dims64 {
  std::int32_t nbDims;
  std::int64_t d[8];
};
using Dims = Dims64;

struct PluginTensorDesc {
  Dims dims;
  DataType type;
  TensorFormat format;
  float scale;
};

struct DynamicPluginTensorDesc {
  PluginTensorDesc desc;
  Dims min, max, opt;
};

// Attributes.

enum class PluginFieldType : std::int32_t {
  kFLOAT16,
  kFLOAT32,
  kFLOAT64,
  kINT8,
  kINT16,
  kINT32,
  kCHAR,
  kDIMS,
  kUNKNOWN,
  kBF16,
  kINT64
};

struct PluginField {
  const char* name = nullptr;
  const void* data = nullptr;
  PluginFieldType type = PluginFieldType::kUNKNOWN;
  std::int32_t length = 0;
};

struct PluginFieldCollection {
  std::int32_t nbFields = 0;
  const PluginField* fields = nullptr;
};

// Shape expressions. TensorRT hands out a shell, which forwards to the object that does the work.

enum class DimensionOperation : std::int32_t { kSUM, kPROD };

class IDimensionExpr;

namespace apiv {

struct VDimensionExpr {
  virtual ~VDimensionExpr() = default;
  virtual bool isConstant() const = 0;
  virtual std::int64_t getConstantValue() const = 0;
  virtual bool isSizeTensor() const = 0;
};

struct VExprBuilder {
  virtual ~VExprBuilder() = default;
  virtual const IDimensionExpr* constant(std::int64_t) = 0;
  virtual const IDimensionExpr* operation(DimensionOperation, const IDimensionExpr&,
                                          const IDimensionExpr&) = 0;
  virtual const IDimensionExpr* declareSizeTensor(std::int32_t, const IDimensionExpr&,
                                                  const IDimensionExpr&) = 0;
};

}  // namespace apiv

class IDimensionExpr {
 public:
  bool isConstant() const noexcept { return mImpl->isConstant(); }
  std::int64_t getConstantValue() const noexcept { return mImpl->getConstantValue(); }

 protected:
  virtual ~IDimensionExpr() = default;
  apiv::VDimensionExpr* mImpl = nullptr;
};

class IExprBuilder {
 public:
  const IDimensionExpr* constant(std::int64_t number) noexcept { return mImpl->constant(number); }
  const IDimensionExpr* operation(DimensionOperation what, const IDimensionExpr& a,
                                  const IDimensionExpr& b) noexcept {
    return mImpl->operation(what, a, b);
  }

 protected:
  virtual ~IExprBuilder() = default;
  apiv::VExprBuilder* mImpl = nullptr;
};

struct DimsExprs {
  std::int32_t nbDims;
  const IDimensionExpr* d[8];
};

// Plugins and their creators. TensorRT tells the interfaces apart by their InterfaceInfo.

enum class APILanguage : std::int32_t { kCPP };
enum class TensorRTPhase : std::int32_t { kBUILD, kRUNTIME };
enum class PluginCapabilityType : std::int32_t { kCORE, kBUILD, kRUNTIME };

struct InterfaceInfo {
  const char* kind;
  std::int32_t major, minor;
};

struct IVersionedInterface {
  virtual APILanguage getAPILanguage() const noexcept { return APILanguage::kCPP; }
  virtual InterfaceInfo getInterfaceInfo() const noexcept = 0;
  virtual ~IVersionedInterface() = default;
};

class IPluginResourceContext;

namespace v_1_0 {

struct IPluginCapability : IVersionedInterface {};
struct IPluginCreatorInterface : IVersionedInterface {};

struct IPluginV3 : IVersionedInterface {
  InterfaceInfo getInterfaceInfo() const noexcept override { return {"PLUGIN", 1, 0}; }
  virtual IPluginCapability* getCapabilityInterface(PluginCapabilityType) noexcept = 0;
  virtual IPluginV3* clone() noexcept = 0;
};

struct IPluginV3OneCore : IPluginCapability {
  InterfaceInfo getInterfaceInfo() const noexcept override { return {"PLUGIN_V3ONE_CORE", 1, 0}; }
  virtual const char* getPluginName() const noexcept = 0;
  virtual const char* getPluginVersion() const noexcept = 0;
  virtual const char* getPluginNamespace() const noexcept = 0;
};

// Below, each array is followed by its length.
struct IPluginV3OneBuild : IPluginCapability {
  InterfaceInfo getInterfaceInfo() const noexcept override { return {"PLUGIN_V3ONE_BUILD", 1, 0}; }
  virtual std::int32_t configurePlugin(const DynamicPluginTensorDesc*, std::int32_t,
                                       const DynamicPluginTensorDesc*, std::int32_t) noexcept = 0;
  virtual std::int32_t getOutputDataTypes(DataType*, std::int32_t, const DataType*,
                                          std::int32_t) const noexcept = 0;
  virtual std::int32_t getOutputShapes(const DimsExprs*, std::int32_t, const DimsExprs*, std::int32_t,
                                       DimsExprs*, std::int32_t, IExprBuilder&) noexcept = 0;
  virtual bool supportsFormatCombination(std::int32_t, const DynamicPluginTensorDesc*, std::int32_t,
                                         std::int32_t) noexcept = 0;
  virtual std::int32_t getNbOutputs() const noexcept = 0;
  virtual std::size_t getWorkspaceSize(const DynamicPluginTensorDesc*, std::int32_t,
                                       const DynamicPluginTensorDesc*, std::int32_t) const noexcept = 0;
  virtual std::int32_t getValidTactics(std::int32_t*, std::int32_t) noexcept { return 0; }
  virtual std::int32_t getNbTactics() noexcept { return 0; }
  virtual const char* getTimingCacheID() noexcept { return nullptr; }
  virtual std::int32_t getFormatCombinationLimit() noexcept { return 100; }
  virtual const char* getMetadataString() noexcept = 0;
};

struct IPluginV3OneRuntime : IPluginCapability {
  InterfaceInfo getInterfaceInfo() const noexcept override { return {"PLUGIN_V3ONE_RUNTIME", 1, 0}; }
  virtual std::int32_t setTactic(std::int32_t) noexcept { return 0; }
  virtual std::int32_t onShapeChange(const PluginTensorDesc*, std::int32_t, const PluginTensorDesc*,
                                     std::int32_t) noexcept = 0;
  virtual std::int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const*,
                               void* const*, void*, cudaStream_t) noexcept = 0;
  virtual IPluginV3* attachToContext(IPluginResourceContext*) noexcept = 0;
  virtual const PluginFieldCollection* getFieldsToSerialize() noexcept = 0;
};

struct IPluginCreatorV3One : IPluginCreatorInterface {
  InterfaceInfo getInterfaceInfo() const noexcept override { return {"PLUGIN CREATOR_V3ONE", 1, 0}; }
  virtual IPluginV3* createPlugin(const char*, const PluginFieldCollection*, TensorRTPhase) noexcept = 0;
  virtual const PluginFieldCollection* getFieldNames() noexcept = 0;
  virtual const char* getPluginName() const noexcept = 0;
  virtual const char* getPluginVersion() const noexcept = 0;
  virtual const char* getPluginNamespace() const noexcept = 0;
};

}  // namespace v_1_0

using v_1_0::IPluginCapability, v_1_0::IPluginCreatorInterface, v_1_0::IPluginCreatorV3One, v_1_0::IPluginV3,
    v_1_0::IPluginV3OneBuild, v_1_0::IPluginV3OneCore, v_1_0::IPluginV3OneRuntime;

}  // namespace nvinfer1

// NOLINTEND
