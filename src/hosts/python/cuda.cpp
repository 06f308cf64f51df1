#include "hosts/python/cuda.h"

#include "core/devices.h"
#include "core/errors.h"
#include "hosts/python/address.h"

#if PERCEPTOPS_WITH_CUDA
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <map>
#include <mutex>
#endif

namespace perceptops::python::cuda {

#if PERCEPTOPS_WITH_CUDA

namespace {

/// Freed memory up to this much stays in a pool, so that repeated calls do not map it anew.
constexpr std::uint64_t kRetainedBytes = std::uint64_t{1} << 30;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  const std::string reason = why_no_cuda();
  throw Error(text("CUDA failed: ", reason.empty() ? cudaGetErrorString(status) : reason));
}

/// Null on a GPU that has no pools, as some virtual ones.
cudaMemPool_t make_pool(int device) {
  int supported = 0;
  check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, device));
  if (supported == 0) return nullptr;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties));
  std::uint64_t retained = kRetainedBytes;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &retained));
  return pool;
}

cudaMemPool_t pool_of(int device) {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  const std::scoped_lock lock(mutex);
  if (!pools.contains(device)) pools.emplace(device, make_pool(device));
  return pools.at(device);
}

/// The runtime has loaded the driver by the time this is asked.
template <class Argument>
auto driver_function(const char* name) {
  return reinterpret_cast<int (*)(Argument)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name));
}

}  // namespace

DeviceScope::DeviceScope(int device) {
  if (device < 0) return;
  int current = 0;
  check(cudaGetDevice(&current));
  if (current == device) return;
  static const auto get_context = driver_function<void**>("cuCtxGetCurrent");
  get_context(&previous_context_);
  check(cudaSetDevice(device));
  switched_ = true;
}

DeviceScope::~DeviceScope() {
  if (!switched_) return;
  // cudaSetDevice() would start a context on the earlier GPU, which is GPU 0 in a thread that chose none.
  static const auto set_context = driver_function<void*>("cuCtxSetCurrent");
  set_context(previous_context_);
}

std::uintptr_t allocate(int device, std::size_t bytes) {
  const DeviceScope scope(device);
  cudaMemPool_t pool = pool_of(device);
  void* memory = nullptr;
  check(pool != nullptr ? cudaMallocFromPoolAsync(&memory, bytes, pool, nullptr)
                        : cudaMalloc(&memory, bytes));
  return reinterpret_cast<std::uintptr_t>(memory);
}

void release(int device, std::uintptr_t address, bool shared) {
  const DeviceScope scope(device);
  if (shared) check(cudaDeviceSynchronize());
  void* memory = pointer_to(address);
  check(pool_of(device) != nullptr ? cudaFreeAsync(memory, nullptr) : cudaFree(memory));
}

void copy(int device, std::uintptr_t to, std::uintptr_t from, std::size_t bytes) {
  const DeviceScope scope(device);
  if (bytes > 0) check(cudaMemcpyAsync(pointer_to(to), pointer_to(from), bytes, cudaMemcpyDefault, nullptr));
  check(cudaStreamSynchronize(nullptr));
}

void synchronize(int device) {
  const DeviceScope scope(device);
  check(cudaStreamSynchronize(nullptr));
}

#else

namespace {

[[noreturn]] void refuse() { throw Error(text("cannot use the GPU: ", why_no_cuda())); }

}  // namespace

DeviceScope::DeviceScope(int device) {
  if (device >= 0) refuse();
}
DeviceScope::~DeviceScope() = default;

std::uintptr_t allocate(int /*device*/, std::size_t /*bytes*/) { refuse(); }
void release(int /*device*/, std::uintptr_t /*address*/, bool /*shared*/) { refuse(); }
void copy(int /*device*/, std::uintptr_t /*to*/, std::uintptr_t /*from*/, std::size_t /*bytes*/) { refuse(); }
void synchronize(int /*device*/) { refuse(); }

#endif

}  // namespace perceptops::python::cuda
