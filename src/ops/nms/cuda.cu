#include "ops/nms/cuda_backend.cuh"
#include "ops/nms/upright.h"

namespace perceptops::nms {

const Backend<Task<Upright>> kCudaBackend = cuda_backend<Upright>();

}  // namespace perceptops::nms
