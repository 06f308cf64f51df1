#include "hosts/python/cuda.h"

#include "core/devices.h"
#include "core/errors.h"
#include "hosts/python/address.h"

#if PERCEPTOPS_WITH_CUDA
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <vector>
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

cudaStream_t stream_at(std::uintptr_t handle) { return static_cast<cudaStream_t>(pointer_to(handle)); }

cudaMemoryType kind_of(const void* memory) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, memory));
  return attributes.type;
}

/// A copy from pageable memory would read what lies there at each replay, long after its owner has gone.
bool needs_host(cudaGraphNode_t node) {
  cudaGraphNodeType type{};
  check(cudaGraphNodeGetType(node, &type));
  if (type != cudaGraphNodeTypeMemcpy) return type == cudaGraphNodeTypeHost;
  cudaMemcpy3DParms copied{};
  check(cudaGraphMemcpyNodeGetParams(node, &copied));
  return kind_of(copied.srcPtr.ptr) == cudaMemoryTypeUnregistered ||
         kind_of(copied.dstPtr.ptr) != cudaMemoryTypeDevice;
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

std::uintptr_t allocate(int device, std::size_t bytes, std::uintptr_t stream) {
  const DeviceScope scope(device);
  cudaMemPool_t pool = pool_of(device);
  void* memory = nullptr;
  check(pool != nullptr ? cudaMallocFromPoolAsync(&memory, bytes, pool, stream_at(stream))
                        : cudaMalloc(&memory, bytes));
  return reinterpret_cast<std::uintptr_t>(memory);
}

void release(int device, std::uintptr_t address, bool shared, std::uintptr_t stream) {
  const DeviceScope scope(device);
  if (shared) check(cudaDeviceSynchronize());
  void* memory = pointer_to(address);
  check(pool_of(device) != nullptr ? cudaFreeAsync(memory, stream_at(stream)) : cudaFree(memory));
}

void copy(int device, std::uintptr_t to, std::uintptr_t from, std::size_t bytes, std::uintptr_t stream) {
  const DeviceScope scope(device);
  if (bytes == 0) return;
  check(cudaMemcpyAsync(pointer_to(to), pointer_to(from), bytes, cudaMemcpyDefault, stream_at(stream)));
}

void synchronize(int device, std::uintptr_t stream) {
  const DeviceScope scope(device);
  check(cudaStreamSynchronize(stream_at(stream)));
}

std::uintptr_t allocate_pinned(int device, std::size_t bytes) {
  const DeviceScope scope(device);
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes));
  return reinterpret_cast<std::uintptr_t>(memory);
}

void release_pinned(int device, std::uintptr_t address) {
  const DeviceScope scope(device);
  check(cudaFreeHost(pointer_to(address)));
}

std::uintptr_t create_stream(int device) {
  const DeviceScope scope(device);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return reinterpret_cast<std::uintptr_t>(stream);
}

void order(int device, std::uintptr_t earlier, std::uintptr_t later) {
  const DeviceScope scope(device);
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, &cudaEventDestroy);
  check(cudaEventRecord(event, stream_at(earlier)));
  check(cudaStreamWaitEvent(stream_at(later), event, 0));
}

void begin_capture(int device, std::uintptr_t stream) {
  const DeviceScope scope(device);
  check(cudaStreamBeginCapture(stream_at(stream), cudaStreamCaptureModeRelaxed));
}

std::uintptr_t end_capture(int device, std::uintptr_t stream) {
  const DeviceScope scope(device);
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream_at(stream), &graph) != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    return 0;
  }
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, &cudaGraphDestroy);
  std::size_t count = 0;
  check(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) check(cudaGraphGetNodes(graph, nodes.data(), &count));
  if (std::ranges::any_of(nodes, needs_host)) return 0;
  cudaGraphExec_t ready = nullptr;
  check(cudaGraphInstantiateWithFlags(&ready, graph, 0));
  return reinterpret_cast<std::uintptr_t>(ready);
}

void launch_graph(int device, std::uintptr_t graph, std::uintptr_t stream) {
  const DeviceScope scope(device);
  check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(pointer_to(graph)), stream_at(stream)));
}

void release_graph(int device, std::uintptr_t graph) {
  const DeviceScope scope(device);
  check(cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(pointer_to(graph))));
}

#else

namespace {

[[noreturn]] void refuse() { throw Error(text("cannot use the GPU: ", why_no_cuda())); }

}  // namespace

DeviceScope::DeviceScope(int device) {
  if (device >= 0) refuse();
}
DeviceScope::~DeviceScope() = default;

std::uintptr_t allocate(int /*device*/, std::size_t /*bytes*/, std::uintptr_t /*stream*/) { refuse(); }
void release(int /*device*/, std::uintptr_t /*address*/, bool /*shared*/, std::uintptr_t /*stream*/) {
  refuse();
}
void copy(int /*device*/, std::uintptr_t /*to*/, std::uintptr_t /*from*/, std::size_t /*bytes*/,
          std::uintptr_t /*stream*/) {
  refuse();
}
void synchronize(int /*device*/, std::uintptr_t /*stream*/) { refuse(); }

#endif

}  // namespace perceptops::python::cuda
