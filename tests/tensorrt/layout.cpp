// Prints the binary interface as the header in use declares it. Built from our header and from NVIDIA's, the
// two must print the same. NVIDIA's build also checks the slots that versions.h has for its release.

#include <algorithm>
#include <cstring>
#include <iostream>
#include <typeinfo>

#include "hosts/tensorrt/abi.h"
#include "hosts/tensorrt/log.h"
#include "hosts/tensorrt/versions.h"

using namespace nvinfer1;
using namespace perceptops::tensorrt;

namespace {

/// In the Itanium C++ ABI a pointer to a virtual method holds its offset in the table, plus one except on
/// Arm.
template <class Method, class Class>
std::size_t slot_of(Method Class::* method) {
  std::size_t offset = 0;
  std::memcpy(&offset, static_cast<const void*>(&method), sizeof offset);
  return offset / sizeof(void*);
}

/// A method appended to a class lands in the first slot that the class does not use.
template <class Class>
struct Extended : Class {
  virtual void appended() {}
};

#define VALUE(what) std::cout << #what " = " << static_cast<int>(what) << " in " << sizeof(what) << " bytes\n"
#define STRUCT(what) std::cout << typeid(what).name() << ": " << sizeof(what) << " bytes\n"
#define MEMBER(owner, what)                                                                               \
  std::cout << "  " #what " at " << offsetof(owner, what) << ": " << typeid(decltype(owner::what)).name() \
            << '\n'
#define CLASS(what) STRUCT(what) << "  " << slot_of(&Extended<what>::appended) << " slots\n"
#define METHOD(owner, what) \
  std::cout << "  " #what " in slot " << slot_of(&owner::what) << ": " << typeid(&owner::what).name() << '\n'

void print_values() {
  VALUE(DataType::kFLOAT);
  VALUE(DataType::kHALF);
  VALUE(DataType::kINT8);
  VALUE(DataType::kINT32);
  VALUE(DataType::kBOOL);
  VALUE(DataType::kUINT8);
  VALUE(DataType::kBF16);
  VALUE(DataType::kINT64);
  VALUE(TensorFormat::kLINEAR);
  VALUE(TensorFormat::kCHW2);
  VALUE(PluginFieldType::kFLOAT16);
  VALUE(PluginFieldType::kFLOAT32);
  VALUE(PluginFieldType::kFLOAT64);
  VALUE(PluginFieldType::kINT8);
  VALUE(PluginFieldType::kINT16);
  VALUE(PluginFieldType::kINT32);
  VALUE(PluginFieldType::kCHAR);
  VALUE(PluginFieldType::kDIMS);
  VALUE(PluginFieldType::kUNKNOWN);
  VALUE(PluginFieldType::kBF16);
  VALUE(PluginFieldType::kINT64);
  VALUE(DimensionOperation::kSUM);
  VALUE(DimensionOperation::kPROD);
  VALUE(APILanguage::kCPP);
  VALUE(TensorRTPhase::kBUILD);
  VALUE(TensorRTPhase::kRUNTIME);
  VALUE(PluginCapabilityType::kCORE);
  VALUE(PluginCapabilityType::kBUILD);
  VALUE(PluginCapabilityType::kRUNTIME);
}

void print_structs() {
  STRUCT(Dims);
  MEMBER(Dims, nbDims);
  MEMBER(Dims, d);
  STRUCT(DimsExprs);
  MEMBER(DimsExprs, nbDims);
  MEMBER(DimsExprs, d);
  STRUCT(PluginTensorDesc);
  MEMBER(PluginTensorDesc, dims);
  MEMBER(PluginTensorDesc, type);
  MEMBER(PluginTensorDesc, format);
  MEMBER(PluginTensorDesc, scale);
  STRUCT(DynamicPluginTensorDesc);
  MEMBER(DynamicPluginTensorDesc, desc);
  MEMBER(DynamicPluginTensorDesc, min);
  MEMBER(DynamicPluginTensorDesc, max);
  MEMBER(DynamicPluginTensorDesc, opt);
  STRUCT(PluginField);
  MEMBER(PluginField, name);
  MEMBER(PluginField, data);
  MEMBER(PluginField, type);
  MEMBER(PluginField, length);
  STRUCT(PluginFieldCollection);
  MEMBER(PluginFieldCollection, nbFields);
  MEMBER(PluginFieldCollection, fields);
  STRUCT(InterfaceInfo);
  MEMBER(InterfaceInfo, kind);
  MEMBER(InterfaceInfo, major);
  MEMBER(InterfaceInfo, minor);
}

void print_classes() {
  // These two hold a table pointer and mImpl, so their size places it.
  CLASS(IDimensionExpr);
  CLASS(IExprBuilder);
  CLASS(apiv::VDimensionExpr);
  METHOD(apiv::VDimensionExpr, isConstant);
  METHOD(apiv::VDimensionExpr, getConstantValue);
  METHOD(apiv::VDimensionExpr, isSizeTensor);
  CLASS(apiv::VExprBuilder);
  METHOD(apiv::VExprBuilder, constant);
  METHOD(apiv::VExprBuilder, operation);
  METHOD(apiv::VExprBuilder, declareSizeTensor);
  CLASS(IVersionedInterface);
  METHOD(IVersionedInterface, getAPILanguage);
  METHOD(IVersionedInterface, getInterfaceInfo);
  CLASS(IPluginCapability);
  CLASS(IPluginCreatorInterface);
  CLASS(IPluginV3);
  METHOD(IPluginV3, getCapabilityInterface);
  METHOD(IPluginV3, clone);
  CLASS(IPluginV3OneCore);
  METHOD(IPluginV3OneCore, getPluginName);
  METHOD(IPluginV3OneCore, getPluginVersion);
  METHOD(IPluginV3OneCore, getPluginNamespace);
  CLASS(IPluginV3OneBuild);
  METHOD(IPluginV3OneBuild, configurePlugin);
  METHOD(IPluginV3OneBuild, getOutputDataTypes);
  METHOD(IPluginV3OneBuild, getOutputShapes);
  METHOD(IPluginV3OneBuild, supportsFormatCombination);
  METHOD(IPluginV3OneBuild, getNbOutputs);
  METHOD(IPluginV3OneBuild, getWorkspaceSize);
  METHOD(IPluginV3OneBuild, getValidTactics);
  METHOD(IPluginV3OneBuild, getNbTactics);
  METHOD(IPluginV3OneBuild, getTimingCacheID);
  METHOD(IPluginV3OneBuild, getFormatCombinationLimit);
  METHOD(IPluginV3OneBuild, getMetadataString);
  CLASS(IPluginV3OneRuntime);
  METHOD(IPluginV3OneRuntime, setTactic);
  METHOD(IPluginV3OneRuntime, onShapeChange);
  METHOD(IPluginV3OneRuntime, enqueue);
  METHOD(IPluginV3OneRuntime, attachToContext);
  METHOD(IPluginV3OneRuntime, getFieldsToSerialize);
  CLASS(IPluginCreatorV3One);
  METHOD(IPluginCreatorV3One, createPlugin);
  METHOD(IPluginCreatorV3One, getFieldNames);
  METHOD(IPluginCreatorV3One, getPluginName);
  METHOD(IPluginCreatorV3One, getPluginVersion);
  METHOD(IPluginCreatorV3One, getPluginNamespace);
}

/// What the header's own method bodies answer. They read no member, so an unbuilt object serves.
template <class Interface>
Interface& unbuilt() {
  alignas(Interface) static std::array<std::byte, sizeof(Interface)> storage{};
  return *reinterpret_cast<Interface*>(storage.data());
}

template <class Interface>
void print_info() {
  const InterfaceInfo info = unbuilt<Interface>().Interface::getInterfaceInfo();
  std::cout << info.kind << ' ' << info.major << '.' << info.minor << '\n';
}

void print_defaults() {
  print_info<IPluginV3>();
  print_info<IPluginV3OneCore>();
  print_info<IPluginV3OneBuild>();
  print_info<IPluginV3OneRuntime>();
  print_info<IPluginCreatorV3One>();
  auto& build = unbuilt<IPluginV3OneBuild>();
  VALUE(build.IPluginV3OneBuild::getAPILanguage());
  VALUE(build.IPluginV3OneBuild::getValidTactics(nullptr, 0));
  VALUE(build.IPluginV3OneBuild::getNbTactics());
  VALUE(build.IPluginV3OneBuild::getTimingCacheID() == nullptr);
  VALUE(build.IPluginV3OneBuild::getFormatCombinationLimit());
  VALUE(unbuilt<IPluginV3OneRuntime>().IPluginV3OneRuntime::setTactic(0));
}

#if PERCEPTOPS_NVIDIA_HEADERS
/// Prints only a disagreement.
void check_slots() {
  using Registry = IPluginRegistry;
  using Creator = IPluginCreatorInterface;
  const Slots real{NV_TENSORRT_MAJOR,
                   slot_of(&ILoggerFinder::findLogger),
                   slot_of(&ILogger::log),
                   slot_of<bool(Creator&, const char*) noexcept>(&Registry::registerCreator),
                   slot_of(&Registry::getAllCreators),
                   slot_of(&Registry::getCreator),
                   slot_of<bool(const Creator&) noexcept>(&Registry::deregisterCreator)};
  if (std::ranges::count(kKnownReleases, real) != 1)
    std::cout << "kKnownReleases lacks this release's slots\n";
  if (slot_of(&IPluginCreator::getPluginName) != LegacyCreator::kName ||
      slot_of(&IPluginCreator::getPluginVersion) != LegacyCreator::kVersion ||
      slot_of(&IPluginCreator::getPluginNamespace) != LegacyCreator::kNamespace ||
      unbuilt<IPluginCreator>().IPluginCreator::getInterfaceInfo().kind != LegacyCreator::kKind) {
    std::cout << "LegacyCreator is not IPluginCreator\n";
  }
  static_assert(static_cast<int>(ILogger::Severity::kERROR) == static_cast<int>(Severity::kError) &&
                static_cast<int>(ILogger::Severity::kWARNING) == static_cast<int>(Severity::kWarning) &&
                static_cast<int>(ILogger::Severity::kINFO) == static_cast<int>(Severity::kInfo));
}
#endif

}  // namespace

int main() {
  print_values();
  print_structs();
  print_classes();
  print_defaults();
#if PERCEPTOPS_NVIDIA_HEADERS
  check_slots();
#endif
}
