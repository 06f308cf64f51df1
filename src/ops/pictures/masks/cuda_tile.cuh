#pragma once

#include "cuda/collectives.cuh"
#include "cuda/launch.cuh"
#include "ops/pictures/masks/rules.h"

namespace perceptops::masks {

/// The logits under a part of one mask, at the maps' resolution. It lies in shared memory, and a whole block
/// loads it.
class Tile {
 public:
  static constexpr int kMaxCellRows = 36;

  /// The dynamic shared memory, from its start, that holds the coefficients.
  __host__ __device__ static int coefficient_bytes(const Scene& scene) {
    return scene.weighted ? ceil_div(scene.planes, 4) * 16 : 0;
  }

  __device__ static void load_coefficients(const Scene& scene, const Instance& instance) {
    for (int e = threadIdx.x; scene.weighted && e < scene.planes; e += blockDim.x)
      coefficients()[e] = scene.coefficients.at(instance.image, instance.mask, e);
  }

  /// The first of these columns, as many as fit with so many rows of cells.
  __device__ static Range fitting(const Instance& instance, const Range& columns, int cell_rows) {
    const Axis& across = instance.across;
    return {columns.begin,
            across.first_from(across.cell(columns.begin) + kCapacity / (cell_rows + 1) - 1, columns)};
  }

  /// It has a barrier at each end.
  __device__ void load(const Scene& scene, const Instance& instance, const Range& columns,
                       const Range& rows) {
    const Range across = instance.across.cells(columns);
    const Range down = instance.down.cells(rows);
    __syncthreads();
    if (threadIdx.x == 0) {
      across_ = across;
      cell_rows_ = down.size();
    }
    // The last threads have the fewest logits to make.
    if (const int i = blockDim.x - 1 - threadIdx.x; i <= down.size())
      first_rows_[i] = instance.down.first_from(down.begin + i, rows);
    if (scene.dtype == DType::kFloat32) {
      load_logits<float>(scene, instance, across, down);
    } else if (scene.dtype == DType::kFloat16) {
      load_logits<Float16>(scene, instance, across, down);
    } else {
      load_logits<BFloat16>(scene, instance, across, down);
    }
    __syncthreads();
  }

  /// follow(), through all of the tile's rows.
  template <class Change>
  __device__ void trace(const Instance& instance, int x, bool& set, Change&& change) const {
    const int pitch = across_.size() + 1;
    const float* logit = logits_ + instance.across.cell(x) - across_.begin;
    const float fraction = instance.across.fraction(x);
    float lower = blend(logit[0], logit[1], fraction);
#pragma unroll 1
    for (int row = 0, rows = cell_rows_; row < rows; ++row) {
      logit += pitch;
      const float upper = lower;
      lower = blend(logit[0], logit[1], fraction);
      if ((upper > 0) != set || (lower > 0) != set)
        follow(instance.down, {first_rows_[row], first_rows_[row + 1]}, upper, lower, set, change);
    }
  }

 private:
  static constexpr int kCapacity = 3072;

  __device__ static float* coefficients() { return reinterpret_cast<float*>(cuda::shared_memory()); }

  template <class T>
  __device__ void load_logits(const Scene& scene, const Instance& instance, const Range& across,
                              const Range& down) {
    const T* maps = static_cast<const T*>(scene.maps) + instance.first_element(scene);
    const std::int64_t plane = std::int64_t{scene.map_height} * scene.map_width;
    const unsigned pitch = across.size() + 1;
    for (unsigned i = threadIdx.x; i < pitch * (down.size() + 1); i += blockDim.x) {
      const T* value = maps + std::int64_t{instance.down.value_at(down.begin + i / pitch)} * scene.map_width +
                       instance.across.value_at(across.begin + i % pitch);
      float sum = scene.weighted ? 0 : to_float(*value);
      if (scene.weighted) {
#pragma unroll 16
        for (int e = 0; e < scene.planes; ++e, value += plane) sum += coefficients()[e] * to_float(*value);
      }
      logits_[i] = bounded(sum);
    }
  }

  Range across_;
  int cell_rows_;
  int first_rows_[kMaxCellRows + 1];
  float logits_[kCapacity];
};

}  // namespace perceptops::masks
