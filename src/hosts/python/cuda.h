#pragma once

#include <cstddef>
#include <cstdint>

// GPU memory and streams for arrays that no array library owns. A stream or a graph is its handle, and the
// stream 0 is the legacy default one. Without CUDA these throw Error.
namespace perceptops::python::cuda {

/// Makes a GPU the calling thread's current one while it lives. A negative index, the CPU, does nothing.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();  // NOLINT(performance-trivially-destructible): only without CUDA

 private:
  [[maybe_unused]] bool switched_ = false;
  [[maybe_unused]] void* previous_context_ = nullptr;
};

std::uintptr_t allocate(int device, std::size_t bytes, std::uintptr_t stream);

/// `shared` memory may be in use on any stream, so the whole device is waited for first.
void release(int device, std::uintptr_t address, bool shared, std::uintptr_t stream);

/// Enqueues a copy in either direction. Pageable memory has been read when it returns.
void copy(int device, std::uintptr_t to, std::uintptr_t from, std::size_t bytes, std::uintptr_t stream);

void synchronize(int device, std::uintptr_t stream);

#if PERCEPTOPS_WITH_CUDA

std::uintptr_t allocate_pinned(int device, std::size_t bytes);
void release_pinned(int device, std::uintptr_t address);

/// It does not wait for the legacy stream, and lives as long as the process.
std::uintptr_t create_stream(int device);

/// What is enqueued on `later` from now on waits for what `earlier` holds now.
void order(int device, std::uintptr_t earlier, std::uintptr_t later);

/// Other threads may go on using CUDA meanwhile.
void begin_capture(int device, std::uintptr_t stream);

/// Gives 0 if the capture failed, or if its work needs the host and so cannot be replayed.
std::uintptr_t end_capture(int device, std::uintptr_t stream);

void launch_graph(int device, std::uintptr_t graph, std::uintptr_t stream);
void release_graph(int device, std::uintptr_t graph);

#endif

}  // namespace perceptops::python::cuda
