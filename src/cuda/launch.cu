#include "cuda/launch.cuh"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/errors.h"
#include "core/limits.h"

namespace perceptops::cuda {
namespace {

constexpr std::size_t kDefaultSharedBytes = 48 << 10;  // more needs the kernel's consent
constexpr std::size_t kTuringSharedBytes = 64 << 10;

void check(cudaError_t status, const char* step) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  throw Error(text("CUDA failed to ", step, ": ", cudaGetErrorString(status)));
}

/// Tells which architecture the code that this device runs was compiled for.
__global__ void probe() {}

struct DeviceFacts {
  int multiprocessors = 0;
  int shared_bytes = 0;
  bool hopper = false;
};

DeviceFacts query(int device) {
  DeviceFacts facts;
  check(cudaDeviceGetAttribute(&facts.multiprocessors, cudaDevAttrMultiProcessorCount, device),
        "describe the GPU");
  check(cudaDeviceGetAttribute(&facts.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "describe the GPU");
  cudaFuncAttributes code{};
  check(cudaFuncGetAttributes(&code, probe), "load this build's kernels on this GPU");
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "read the driver's version");
  // Graphs capture overlapped launches from CUDA 12.3 on.
  facts.hopper = code.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030;
  return facts;
}

DeviceFacts current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "find a GPU");
  static std::mutex mutex;
  static std::map<int, DeviceFacts> known;
  const std::scoped_lock lock(mutex);
  const auto found = known.find(device);
  return found != known.end() ? found->second : known.emplace(device, query(device)).first->second;
}

}  // namespace

Launcher::Launcher(const Call& call) : stream_(static_cast<cudaStream_t>(call.context.stream)) {
  const DeviceFacts facts = current_device();
  const bool portable = call.choice.instruction_set == KernelChoice::kPortable;
  multiprocessors_ = facts.multiprocessors;
  opt_in_shared_bytes_ = facts.shared_bytes;
  max_shared_bytes_ = portable ? std::min(opt_in_shared_bytes_, kTuringSharedBytes) : opt_in_shared_bytes_;
  hopper_ = facts.hopper && !portable;
}

void Launcher::enqueue(const void* kernel, const Grid& grid, void** arguments) const {
  if (grid.blocks == 0) return;
  if (grid.blocks > kMaxIndexed) reject("inputs", "sizes that need under 2^31 thread blocks", grid.blocks);
  if (grid.shared_bytes > kDefaultSharedBytes) {
    // Always the same value, so that calls from several threads cannot undo each other's.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(opt_in_shared_bytes_)),
          "reserve shared memory");
  }
  cudaLaunchAttribute attributes[2]{};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  const cudaLaunchConfig_t config{.gridDim = dim3(static_cast<unsigned>(grid.blocks)),
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = grid.shared_bytes,
                                  .stream = stream_,
                                  .attrs = attributes,
                                  .numAttrs = hopper_ ? 1U + (grid.cluster > 1) : 0U};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launch a kernel");
}

void copy_to_host(const Call& call, void* target, const void* source, std::size_t bytes) {
  auto* stream = static_cast<cudaStream_t>(call.context.stream);
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, stream), "read a count");
  check(cudaStreamSynchronize(stream), "wait for a count, which a CUDA graph cannot capture");
}

}  // namespace perceptops::cuda
