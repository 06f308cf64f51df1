#include "ops/boxes/nms/upright.h"
#include "ops/boxes/nms/cpu/backend.h"

namespace perceptops::nms {

const Backend<Task<Upright>> kCpuBackend = cpu_backend<Upright>();

}  // namespace perceptops::nms
