#pragma once

#include <algorithm>

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "cuda/vectors.cuh"
#include "cuda/zero_writer.cuh"
#include "ops/points/voxelize/rules.h"

// Voxelization moves point numbers, never points, until it writes the features:
//   cuda_group.cu   finds each cell's first point and its members, and numbers the voxels
//   cuda_rows.cu    puts each voxel's first points in order (cuda_members.cuh), and writes its row
// Most of the output is zeros. Each kernel but the first starts on its share of them before it waits for the
// one before it.
//
// A kernel starts only once the one before last has ended. So before it awaits the previous one, it may write
// zeros and read the inputs or that kernel's results, with loads that bypass L1.
namespace perceptops::voxelize {

inline constexpr int kTilePoints = 512;

/// A voxel with more points than a warp can sort.
inline constexpr unsigned kCrowd = 128;

/// Up to this many features a point can pass through shared memory.
inline constexpr int kMaxStagedFeatures = 16;

/// One cell in a cloud's table. All zeros is an empty one.
struct alignas(8) Slot {
  unsigned inverted_first;  ///< The complement of its first point's number.
  unsigned size_or_start;   ///< How many points it holds; once they have room, where that starts.
};

struct alignas(8) Entry {
  unsigned slot;
  unsigned arrival;  ///< The point's place among its cell's members.
};

/// A voxel's part of its cloud's `members`.
struct alignas(8) Members {
  unsigned start;
  unsigned size;
};

struct alignas(16) Crowd {
  Members members;
  unsigned voxel;
  unsigned lowest;  ///< No member lies before this point.
};

struct alignas(16) Tally {
  unsigned voxels;
  unsigned crowded_cells;
  unsigned crowds;  ///< Those of them that become voxels.
  unsigned members;
};

/// Each array has one part for each cloud.
struct Scratch {
  unsigned table_size;
  unsigned tiles;
  unsigned voxel_room;
  unsigned crowd_room;

  Slot* table;
  Tally* tallies;
  Entry* entries;  ///< One for each point. The last kernel keeps crowds' members here, in order.
  unsigned* members;
  Members* tile_voxels;  ///< The voxels whose first point lies in a tile, at the tile's start.
  unsigned* tile_counts;
  Members* voxels;
  Crowd* crowds;

  Scratch(const Problem& p, Workspace& workspace)
      : table_size(p.capacity + p.capacity / 2 + 1),
        tiles(std::max(ceil_div(p.capacity, kTilePoints), 1)),
        voxel_room(std::min(p.capacity, p.max_voxels)),
        crowd_room(p.capacity / kCrowd),
        table(workspace.take<Slot>(p.batch * table_size)),
        tallies(workspace.take<Tally>(p.batch)),
        entries(workspace.take<Entry>(p.batch * p.capacity)),
        members(workspace.take<unsigned>(p.batch * p.capacity)),
        tile_voxels(workspace.take<Members>(p.batch * p.capacity)),
        tile_counts(workspace.take<unsigned>(p.batch * tiles)),
        voxels(workspace.take<Members>(p.batch * voxel_room)),
        crowds(workspace.take<Crowd>(p.batch * crowd_room)) {}
};

struct Job {
  Problem p;
  Scratch scratch;
  bool hashed;            ///< Otherwise a cell's number is its slot.
  bool staged;            ///< Rows are whole vectors, and are written as such.
  bool background_zeros;  ///< See ZeroWriter.
  unsigned late_rows;     ///< The last kernel writes so many first rows whole. The others are zeroed earlier.

  /// A grid that fits the table needs no hashing, and only its own cells cleared.
  void avoid_hashing() {
    const std::int64_t cells = std::int64_t{p.x.cells} * p.y.cells * p.z.cells;
    if (cells > scratch.table_size) return;
    hashed = false;
    scratch.table_size = static_cast<unsigned>(cells);
  }

  [[nodiscard]] __host__ __device__ unsigned row_values() const { return p.max_points * p.feature_count; }
  [[nodiscard]] __device__ const float* points_of(unsigned cloud) const {
    return p.points + std::int64_t{cloud} * p.capacity * p.channels;
  }
  [[nodiscard]] __device__ float* row(unsigned cloud, unsigned voxel) const {
    return p.features + (std::int64_t{cloud} * p.max_voxels + voxel) * row_values();
  }

  /// Zeroes a block's part of a cloud's rows from `first` to `end`.
  __device__ void zero_rows(const cuda::ZeroWriter& zeros, unsigned cloud, unsigned first, unsigned end,
                            unsigned part, unsigned parts) const {
    if (first >= end) return;
    zeros.write(row(cloud, first), std::int64_t{end - first} * row_values(), threadIdx.x, blockDim.x, part,
                parts);
  }
};

/// Fills `members`, `voxels`, `crowds` and the count, and zeroes the rows past the late ones.
void group_points(const Job& job, const cuda::Launcher& launch);

/// `select_crowds` forces the way that large clouds take.
void write_rows(const Job& job, bool select_crowds, const cuda::Launcher& launch);

}  // namespace perceptops::voxelize
