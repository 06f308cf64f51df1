#include "hosts/tensorrt/creators.h"

#include <cstdlib>
#include <utility>

#include "core/devices.h"
#include "core/errors.h"
#include "hosts/tensorrt/log.h"
#include "hosts/tensorrt/plugin.h"

namespace perceptops::tensorrt {
namespace {

class Creator final : public trt::IPluginCreatorV3One {
 public:
  Creator(const ResolvedNode& type, Identity identity) : type_(&type), identity_(std::move(identity)) {
    declare_node_fields(type, fields_);
  }

  trt::IPluginV3* createPlugin(const char* name, const trt::PluginFieldCollection* fields,
                               trt::TensorRTPhase phase) noexcept override {
    const char* layer_name = name != nullptr ? name : "";
    return guarded<trt::IPluginV3*>(layer_name, nullptr, [&] {
      const auto read = phase == trt::TensorRTPhase::kBUILD ? read_node_fields : read_stored_fields;
      auto plugin = make_plugin(identity_, layer_name, read(*type_, fields));
      log(Severity::kInfo, layer_name, text(identity_.name, " is served by perceptops " PERCEPTOPS_VERSION));
      if constexpr (!kBuiltWithCuda) log(Severity::kWarning, layer_name, "it cannot run: " + why_no_cuda());
      return plugin.release();
    });
  }

  const trt::PluginFieldCollection* getFieldNames() noexcept override { return fields_.collection(); }
  [[nodiscard]] const char* getPluginName() const noexcept override { return identity_.name.c_str(); }
  [[nodiscard]] const char* getPluginVersion() const noexcept override { return identity_.version.c_str(); }
  [[nodiscard]] const char* getPluginNamespace() const noexcept override {
    return identity_.plugin_namespace.c_str();
  }

 private:
  const ResolvedNode* type_;
  Identity identity_;
  FieldList fields_;
};

struct Catalogue {
  std::deque<Creator> owned;
  std::vector<trt::IPluginCreatorInterface*> pointers;

  Catalogue() {
    for (const char* plugin_namespace : {"", "perceptops"}) {
      for (const ResolvedNode& type : all_nodes()) {
        for (const std::string_view version : type.node->versions) {
          Identity identity{std::string(type.node->name), std::string(version), plugin_namespace};
          pointers.push_back(&owned.emplace_back(type, std::move(identity)));
        }
      }
    }
  }
};

}  // namespace

std::span<trt::IPluginCreatorInterface* const> creators() {
  static const Catalogue* const catalogue = std::make_unique<Catalogue>().release();
  const char* setting = std::getenv("PERCEPTOPS_TENSORRT_NAMESPACE_ONLY");
  const bool namespace_only = setting != nullptr && std::string_view(setting) == "1";
  return std::span(catalogue->pointers).subspan(namespace_only ? catalogue->pointers.size() / 2 : 0);
}

}  // namespace perceptops::tensorrt
