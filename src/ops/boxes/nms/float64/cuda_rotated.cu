#include "ops/boxes/nms/cuda/backend.cuh"
#include "ops/boxes/nms/float64/backends.h"

namespace perceptops::rotated_nms {
namespace {

constexpr Backend<nms::Task<WideRotated>> kWide = nms::cuda_backend<WideRotated>();

}  // namespace

const Backend<Task> kCudaForAllTypes =
    nms::WithFloat64<WideRotated, kCudaBackend, kWide, nms::kCudaRanking>::backend(nms::kCudaKernels);

}  // namespace perceptops::rotated_nms
