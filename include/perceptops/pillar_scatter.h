#pragma once

#include <array>
#include <cstdint>

#include "perceptops/run.h"

namespace perceptops {

/// Places pillar features on a dense map. A cell outside it is skipped; of two rows for a cell the later
/// wins.
///
/// Inputs:  features [N,V,C], float32, float16 or bfloat16; coords int32 [N,V,4] as (0, z, y, x);
///          count int32 [N], clamped to 0..V.
/// Output:  [N,C,H,W], zero where no pillar stands.
struct PillarScatter {
  std::array<std::int32_t, 2> dense_shape{};  ///< H, W.
};

/// The same for the rows of VoxelizePacked. A row whose sample is not below N is skipped too.
///
/// Inputs:  features [T,C]; coords int32 [T,4] as (sample, z, y, x).
/// Output:  [N,C,H,W].
struct PackedPillarScatter {
  std::array<std::int32_t, 2> dense_shape{};  ///< H, W.
  std::int32_t batch_size = 1;                ///< N.
};

}  // namespace perceptops
