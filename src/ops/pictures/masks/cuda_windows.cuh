#pragma once

#include "core/workspace.h"
#include "cuda/launch.cuh"
#include "ops/pictures/masks/problem.h"

namespace perceptops::masks {

/// Brings the attribute's windows to the GPU in a kernel's arguments. Unlike a copy from the host's memory,
/// that never waits and can be captured in a graph.
class StagedWindows {
 public:
  template <class Problem>
  StagedWindows(const Problem& p, Workspace& workspace)
      : scene_(p.scene),
        source_(p.scene.windows),
        target_(workspace.take<Window>(p.scene.windows_on_host ? p.scene.batch : 0)) {
    if (scene_.windows_on_host) scene_.windows = target_;
  }

  void send(const cuda::Launcher& launch) const;

  /// For the kernels that follow send().
  [[nodiscard]] const Scene& scene() const { return scene_; }

 private:
  Scene scene_;
  const Window* source_;
  Window* target_;
};

}  // namespace perceptops::masks
