#include "ops/boxes/nms/cuda/backend.cuh"
#include "ops/boxes/nms/upright.h"

namespace perceptops::nms {

const Backend<Task<Upright>> kCudaBackend = cuda_backend<Upright>();

}  // namespace perceptops::nms
