#include "ops/nms/cpu_backend.h"
#include "ops/nms/upright.h"

namespace perceptops::nms {

const Backend<Task<Upright>> kCpuBackend = cpu_backend<Upright>();

}  // namespace perceptops::nms
