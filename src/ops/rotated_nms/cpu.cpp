#include "ops/nms/cpu_backend.h"
#include "ops/rotated_nms/geometry.h"

namespace perceptops::rotated_nms {

const Backend<Task> kCpuBackend = nms::cpu_backend<Rotated>();

}  // namespace perceptops::rotated_nms
