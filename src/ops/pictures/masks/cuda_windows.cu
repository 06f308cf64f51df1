#include "ops/pictures/masks/cuda_windows.cuh"

#include <algorithm>

namespace perceptops::masks {
namespace {

struct Parcel {
  static constexpr std::int64_t kWindows = 64;

  Window windows[kWindows];
};

__global__ void unpack(const __grid_constant__ Parcel parcel, Window* target) {
  cuda::await_previous_kernel();
  target[threadIdx.x] = parcel.windows[threadIdx.x];
}

}  // namespace

void StagedWindows::send(const cuda::Launcher& launch) const {
  for (std::int64_t first = 0; scene_.windows_on_host && first < scene_.batch; first += Parcel::kWindows) {
    const std::int64_t count = std::min(scene_.batch - first, Parcel::kWindows);
    Parcel parcel{};
    std::copy_n(source_ + first, count, parcel.windows);
    launch(unpack, {1, static_cast<int>(count)}, parcel, target_ + first);
  }
}

}  // namespace perceptops::masks
