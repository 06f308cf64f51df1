#include "ops/boxes/nms/cuda/backend.cuh"
#include "ops/boxes/nms/rotated.h"

namespace perceptops::rotated_nms {

const Backend<Task> kCudaBackend = nms::cuda_backend<Rotated>();

}  // namespace perceptops::rotated_nms
