// The library's entry point, which SessionOptions::RegisterCustomOpsLibrary calls.
#include <algorithm>
#include <charconv>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>

#include "core/devices.h"
#include "hosts/onnxruntime/custom_op.h"
#include "hosts/onnxruntime/domains.h"
#include "hosts/onnxruntime/tensorrt_provider.h"

namespace perceptops::onnxruntime {
namespace {

using Version = std::pair<int, int>;

/// Earlier runtimes crash on a node that has a shape function and leaves an optional input out by name.
constexpr Version kInfersAroundAbsentInputs{1, 24};

/// From text such as "1.18.1".
Version version_of(std::string_view words) {
  Version version;
  std::from_chars(words.begin(), words.end(), version.first);
  words.remove_prefix(words.find('.') + 1);
  std::from_chars(words.begin(), words.end(), version.second);
  return version;
}

/// The names that a session's setting lists between commas.
std::set<std::string> listed_in(const OrtSessionOptions* options, const char* key) {
  const auto setting = read_string(
      [&](char* out, std::size_t* size) { return api().GetSessionConfigEntry(options, key, out, size); });
  std::set<std::string> names;
  std::istringstream list(setting.value_or(""));
  for (std::string name; std::getline(list >> std::ws, name, ',');) names.insert(name);
  return names;
}

std::set<std::string> domains_for(const OrtSessionOptions* options) {
  std::set<std::string> names = listed_in(options, "perceptops.extra_domains");
  names.insert(kDomains.begin(), kDomains.end());
  for (const std::string& name : listed_in(options, "perceptops.skip_domains")) names.erase(name);
  if (tensorrt_provider_holds_its_domain(options)) names.erase(kTensorRtProvidersDomain);
  return names;
}

/// Sessions keep plain pointers into this, so it is made once and never destroyed.
class Registry {
 public:
  explicit Registry(Version runtime) {
    for (const ResolvedNode& type : all_nodes()) {
      const bool infers_shapes =
          runtime >= kInfersAroundAbsentInputs ||
          std::ranges::count(type.signature.inputs, Presence::kOptional, &Port::presence) == 0;
      for (const Overload& types : overloads_of(type.signature)) {
        ops_.emplace_back(type, types, Device::kCpu, infers_shapes);
        if (kBuiltWithCuda) ops_.emplace_back(type, types, Device::kCuda, infers_shapes);
      }
    }
  }

  void add_to(OrtSessionOptions* options) {
    const std::scoped_lock lock(mutex_);
    for (const std::string& name : domains_for(options))
      check(api().AddCustomOpDomain(options, domain(name)));
  }

 private:
  OrtCustomOpDomain* domain(const std::string& name) {
    if (const auto found = domains_.find(name); found != domains_.end()) return found->second;
    auto* made = result_of<OrtCustomOpDomain*>(api().CreateCustomOpDomain, name.c_str());
    for (const CustomOp& op : ops_) check(api().CustomOpDomain_Add(made, &op));
    return domains_[name] = made;
  }

  std::deque<CustomOp> ops_;
  std::mutex mutex_;
  std::map<std::string, OrtCustomOpDomain*> domains_;
};

OrtStatus* register_nodes(OrtSessionOptions* options, const OrtApiBase& base) {
  const OrtApi* runtime = base.GetApi(kApiVersion);
  if (runtime == nullptr) {
    return base.GetApi(1)->CreateStatus(ORT_FAIL, "perceptops needs ONNX Runtime 1.18 or later");
  }
  if (!adopt_api(*runtime)) {
    return runtime->CreateStatus(ORT_FAIL, "perceptops already serves another ONNX Runtime in this process");
  }
  return guarded([&] {
    static Registry* const registry =
        std::make_unique<Registry>(version_of(base.GetVersionString())).release();
    registry->add_to(options);
  });
}

}  // namespace
}  // namespace perceptops::onnxruntime

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  return perceptops::onnxruntime::register_nodes(options, *base);
}
