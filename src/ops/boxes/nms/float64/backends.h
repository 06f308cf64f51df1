#pragma once

#include <algorithm>

#include "ops/boxes/nms/float64/ranks.h"
#include "ops/boxes/nms/float64/rotated.h"
#include "ops/boxes/nms/float64/upright.h"

// Backends that take float64 too. They hand any other call straight to the usual ones, whose kernels so stay
// free of it.
namespace perceptops::nms {

template <class Wide, const auto& kUsual, const Backend<Task<Wide>>& kWide, const Ranking& kRanking>
class WithFloat64 {
  using Given = Task<decltype(Wide::plain)>;

 public:
  static constexpr Backend<Given> backend(std::span<const std::string_view> kernels = {}) noexcept {
    return {kernels, bytes<false>, run, bytes<true>};
  }

 private:
  template <class Use>
  static auto with_backend(const Given& task, const Use& use) {
    return Wide::is_needed(task) ? use(kWide, Task<Wide>{task.p, Wide::of(task)}) : use(kUsual, task);
  }

  template <bool kPreferred>
  static std::size_t bytes(const Given& task) {
    Workspace counter;
    const Problem p = task.p.scores.dtype == DType::kFloat64 ? Ranks(task.p, counter).ranked() : task.p;
    return counter.size() + with_backend({p, task.geometry}, [](const auto& backend, const auto& inner) {
             const bool prefers = kPreferred && backend.preferred_workspace_size != nullptr;
             return std::max(backend.workspace_size(inner),
                             prefers ? backend.preferred_workspace_size(inner) : 0);
           });
  }

  static void suppress(const Given& task, const Call& call) {
    with_backend(task, [&](const auto& backend, const auto& inner) { backend.run(inner, call); });
  }

  static void run(const Given& task, const Call& call) {
    if (task.p.scores.dtype != DType::kFloat64) return suppress(task, call);
    Workspace workspace(call.context);
    const Ranks ranks(task.p, workspace);
    Call rest = call;
    rest.context.workspace = static_cast<std::byte*>(call.context.workspace) + workspace.size();
    rest.context.workspace_bytes -= workspace.size();
    kRanking.rank(ranks, call);
    suppress({ranks.ranked(), task.geometry}, rest);
    if (task.p.out.scores != nullptr) kRanking.restore_scores(ranks, call);
  }
};

extern const Backend<Task<Upright>> kCpuForAllTypes;
extern const Backend<Task<Upright>> kCudaForAllTypes;

}  // namespace perceptops::nms

namespace perceptops::rotated_nms {

extern const Backend<Task> kCpuForAllTypes;
extern const Backend<Task> kCudaForAllTypes;

}  // namespace perceptops::rotated_nms
