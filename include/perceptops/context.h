#pragma once

#include <cstddef>
#include <cstdint>

namespace perceptops {

enum class Device : std::uint8_t { kCpu, kCuda };

/// False for kCuda in a build without CUDA, and on a machine without a driver or a GPU.
bool is_available(Device device);

/// Lends a host's threads to the CPU kernels.
class ThreadPool {
 public:
  using Task = void (*)(void* state, std::size_t index);

  virtual ~ThreadPool() = default;

  /// How many tasks can run at once. It steers how work is cut, never the result.
  [[nodiscard]] virtual int concurrency() const = 0;

  /// Calls task(state, i) once for each i below count, in any order, and returns when all are done.
  /// Tasks never throw, and never wait for each other.
  virtual void parallel_for(std::size_t count, Task task, void* state) = 0;
};

/// Where a call runs, and what it may use.
struct Context {
  /// Every tensor and the workspace live here. For kCuda that is the calling thread's current device.
  Device device = Device::kCpu;

  /// A cudaStream_t. A CUDA call only enqueues on it, so it can be captured in a graph.
  void* stream = nullptr;

  /// At least minimum_workspace_size() bytes, with any alignment and any content.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;

  /// The host's threads; null for the library's own, which start on first use and survive fork().
  ThreadPool* threads = nullptr;

  /// The most CPU threads that the call may keep busy; 0 for no limit.
  int max_threads = 0;
};

}  // namespace perceptops
