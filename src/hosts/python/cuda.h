#pragma once

#include <cstddef>
#include <cstdint>

// GPU memory for arrays that no array library owns. All of it is ordered on the legacy default stream.
// Without CUDA these throw Error.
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

std::uintptr_t allocate(int device, std::size_t bytes);

/// `shared` memory may be in use on any stream, so the whole device is waited for first.
void release(int device, std::uintptr_t address, bool shared);

/// In either direction. It returns when the copy is done.
void copy(int device, std::uintptr_t to, std::uintptr_t from, std::size_t bytes);

void synchronize(int device);

}  // namespace perceptops::python::cuda
