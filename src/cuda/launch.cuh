#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/backend.h"

namespace perceptops::cuda {

inline constexpr int kMaxThreads = 1024;

struct Grid {
  std::int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;
  int cluster = 1;  ///< Blocks that run together. More than one needs Launcher::hopper().
};

/// Enqueues one call's kernels, and knows the device that they run on.
///
/// From Hopper on, a kernel starts while the one before it in the stream still runs, which hides about half
/// of a launch's cost. So a kernel calls await_previous_kernel() before it touches memory, unless it says why
/// it need not.
class Launcher {
 public:
  explicit Launcher(const Call& call);

  [[nodiscard]] int multiprocessors() const { return multiprocessors_; }
  [[nodiscard]] std::size_t max_shared_bytes() const { return max_shared_bytes_; }

  /// False on a GPU before sm_90, in a build for one, and when a test asks for the portable kernels.
  [[nodiscard]] bool hopper() const { return hopper_; }

  /// The most blocks of this kernel that the device runs as one cluster; it needs hopper(). Small GPUs and
  /// slices of one allow fewer than eight. The first answer for a kernel is kept, so always ask with its
  /// largest block.
  [[nodiscard]] int largest_cluster(const void* kernel, int threads, std::size_t shared_bytes) const;

  template <class... Parameters>
  void operator()(void (*kernel)(Parameters...), const Grid& grid,
                  std::type_identity_t<Parameters>... arguments) const {
    void* pointers[] = {&arguments...};
    enqueue(reinterpret_cast<const void*>(kernel), grid, pointers);
  }

 private:
  void enqueue(const void* kernel, const Grid& grid, void** arguments) const;

  void reserve_shared_memory(const void* kernel, std::size_t dynamic_bytes) const;

  cudaStream_t stream_;
  int device_;
  int multiprocessors_;
  std::size_t max_shared_bytes_;
  std::size_t opt_in_shared_bytes_;
  bool portable_;
  bool hopper_;
};

/// Copies bytes to the host once the call's stream has done its work, and waits for them.
void copy_to_host(const Call& call, void* target, const void* source, std::size_t bytes);

/// The one wait of a Backend::count.
template <class T>
T read_back(const Call& call, const T* source) {
  T value{};
  copy_to_host(call, &value, source, sizeof value);
  return value;
}

/// Lets the next kernel in the stream start, once every block has called this or ended.
__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Returns when all earlier work in the stream is done and visible.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  admit_next_kernel();
}

/// The block's dynamic shared memory.
__device__ inline std::byte* shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<std::byte*>(dynamic_shared);
}

__device__ inline std::int64_t grid_thread() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline std::int64_t grid_threads() { return std::int64_t{gridDim.x} * blockDim.x; }

}  // namespace perceptops::cuda
