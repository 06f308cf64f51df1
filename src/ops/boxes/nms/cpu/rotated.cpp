#include "ops/boxes/nms/rotated.h"
#include "ops/boxes/nms/cpu/backend.h"

namespace perceptops::rotated_nms {

const Backend<Task> kCpuBackend = nms::cpu_backend<Rotated>();

}  // namespace perceptops::rotated_nms
