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

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "find a GPU");
  return device;
}

/// What `ask()` gives, asked once for each key.
template <class Key, class Ask>
auto remembered(const Key& key, const Ask& ask) {
  static std::mutex mutex;
  static std::map<Key, decltype(ask())> known;
  const std::scoped_lock lock(mutex);
  const auto found = known.find(key);
  return found != known.end() ? found->second : known.emplace(key, ask()).first->second;
}

std::size_t static_shared_bytes(const void* kernel) {
  cudaFuncAttributes code{};
  check(cudaFuncGetAttributes(&code, kernel), "describe a kernel");
  return code.sharedSizeBytes;
}

}  // namespace

Launcher::Launcher(const Call& call)
    : stream_(static_cast<cudaStream_t>(call.context.stream)),
      device_(current_device()),
      portable_(call.choice.instruction_set == KernelChoice::kPortable) {
  const DeviceFacts facts = remembered(device_, [&] { return query(device_); });
  multiprocessors_ = facts.multiprocessors;
  opt_in_shared_bytes_ = facts.shared_bytes;
  max_shared_bytes_ = portable_ ? std::min(opt_in_shared_bytes_, kTuringSharedBytes) : opt_in_shared_bytes_;
  hopper_ = facts.hopper && !portable_;
}

void Launcher::reserve_shared_memory(const void* kernel, std::size_t dynamic_bytes) const {
  // A GPU enforces its own limit. This check shows a test on a larger GPU what would fail on Turing.
  const std::size_t bytes = dynamic_bytes + (portable_ ? static_shared_bytes(kernel) : 0);
  if (bytes > max_shared_bytes_) {
    throw Error(
        text("a kernel needs ", bytes, " bytes of shared memory, and the limit is ", max_shared_bytes_));
  }
  if (dynamic_bytes <= kDefaultSharedBytes) return;
  // Always the same value, so that calls from several threads cannot undo each other's.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(opt_in_shared_bytes_)),
        "reserve shared memory");
}

int Launcher::largest_cluster(const void* kernel, int threads, std::size_t shared_bytes) const {
  return remembered(std::pair(device_, kernel), [&] {
    constexpr unsigned kWholeClusters = 16;  // a grid that every size of cluster divides
    reserve_shared_memory(kernel, shared_bytes);
    const cudaLaunchConfig_t config{.gridDim = dim3(kWholeClusters),
                                    .blockDim = dim3(threads),
                                    .dynamicSmemBytes = shared_bytes,
                                    .stream = stream_,
                                    .attrs = nullptr,
                                    .numAttrs = 0};
    int blocks = 0;
    check(cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config), "find the largest cluster");
    return blocks;
  });
}

void Launcher::enqueue(const void* kernel, const Grid& grid, void** arguments) const {
  if (grid.blocks == 0) return;
  if (grid.blocks > kMaxIndexed) reject("inputs", "sizes that need under 2^31 thread blocks", grid.blocks);
  reserve_shared_memory(kernel, grid.shared_bytes);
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
