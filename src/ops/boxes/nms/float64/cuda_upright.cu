#include "ops/boxes/nms/cuda/backend.cuh"
#include "ops/boxes/nms/float64/backends.h"

namespace perceptops::nms {
namespace {

constexpr Backend<Task<WideUpright>> kWide = cuda_backend<WideUpright>();

}  // namespace

const Backend<Task<Upright>> kCudaForAllTypes =
    WithFloat64<WideUpright, kCudaBackend, kWide, kCudaRanking>::backend(kCudaKernels);

}  // namespace perceptops::nms
