#include "hosts/onnxruntime/tensorrt_provider.h"

#include <dlfcn.h>

#include <memory>
#include <string_view>

namespace perceptops::onnxruntime {
namespace {

bool provider_is_loaded() {
  void* provider = dlopen("libonnxruntime_providers_tensorrt.so", RTLD_LAZY | RTLD_NOLOAD);
  if (provider != nullptr) dlclose(provider);
  return provider != nullptr;
}

template <class Object>
auto owned(Object* object, void (*release)(Object*)) {
  return std::unique_ptr<Object, decltype(release)>(object, release);
}

}  // namespace

// No call lists the options' domains. But a session registers them before it reads its model or starts any
// provider, so one that is given no model tells by its error whether the domain stands twice.
bool tensorrt_provider_holds_its_domain(const OrtSessionOptions* options) {
  if (!provider_is_loaded()) return false;
  OrtEnv* shared = nullptr;
  // Older Python packages share no environment. Python adds the providers last, so we come first there.
  if (!succeeded(api().CreateEnv(ORT_LOGGING_LEVEL_WARNING, "perceptops", &shared))) return false;
  const auto environment = owned(shared, api().ReleaseEnv);

  const auto domain =
      owned(result_of<OrtCustomOpDomain*>(api().CreateCustomOpDomain, kTensorRtProvidersDomain),
            api().ReleaseCustomOpDomain);
  const auto trial =
      owned(result_of<OrtSessionOptions*>(api().CloneSessionOptions, options), api().ReleaseSessionOptions);
  check(api().AddCustomOpDomain(trial.get(), domain.get()));
  check(api().DisableProfiling(trial.get()));
  check(api().SetIntraOpNumThreads(trial.get(), 1));
  check(api().SetSessionLogSeverityLevel(trial.get(), ORT_LOGGING_LEVEL_FATAL));

  constexpr std::string_view kNoModel = "\xFF";
  OrtSession* never = nullptr;
  const auto failure =
      owned(api().CreateSessionFromArray(shared, kNoModel.data(), kNoModel.size(), trial.get(), &never),
            api().ReleaseStatus);
  return failure && std::string_view(api().GetErrorMessage(failure.get())).find("Domain already set") !=
                        std::string_view::npos;
}

}  // namespace perceptops::onnxruntime
