#pragma once

#include "core/workspace.h"
#include "cuda/collectives.cuh"
#include "cuda/divisor.cuh"
#include "cuda/launch.cuh"
#include "ops/attention/problem.h"

namespace perceptops::attention {

inline constexpr std::string_view kSplit = "split";
inline constexpr std::string_view kOrdered = "ordered";

/// How the work is cut. An item is one head of one query; a tile is the items that a warp takes at once.
/// Items are numbered by image, bundle of heads, query and head. A warp's lanes are numbered by part of
/// the samples, item and channel.
struct Plan {
  unsigned items;
  unsigned tile_items;
  cuda::Divisor run_tiles;  ///< Blocks take runs of so many tiles in turn.
  cuda::Divisor blocks;     ///< For each slab of channels, of which there is one unless D is very large.
  int bundle_bits;          ///< A bundle has 2^this heads.
  cuda::Divisor queries;
  cuda::Divisor bundles;
  cuda::Divisor points;             ///< Of a level, unless they are uneven.
  cuda::Divisor reference_samples;  ///< How many of a row share a reference point, likewise.
  int channel_bits;                 ///< An item has 2^this lanes for each part.
  int part_bits;

  // These follow from the above. As arguments they cost the kernel neither registers nor instructions.
  unsigned group_lanes;
  unsigned samples;
  unsigned step;       ///< Samples that an item's lanes take at once.
  unsigned item_gaps;  ///< The bits, but for the lowest, in which the numbers of an item's lanes differ.
  unsigned last_pair;  ///< The last pixel that another follows, or 0.
  unsigned pixel_bytes;
  std::uint64_t image_bytes;

  const std::int32_t* order;  ///< The N*Q queries in the order to take them. May be null.
};

/// A lane's head and query.
struct Item {
  unsigned number;  ///< Past the last, the lane repeats some item and writes nothing.
  unsigned image = 0;
  unsigned query = 0;  ///< Of all N*Q.
  unsigned head = 0;

  /// In the block's `turn`-th tile.
  __device__ void move_to(const Plan& plan, unsigned block, unsigned turn, unsigned in_tile) {
    const auto [run, in_run] = plan.run_tiles.divide(turn);
    const unsigned tile = (run * plan.blocks.narrow() + block) * plan.run_tiles.narrow() + in_run;
    number = tile * plan.tile_items + in_tile;
    if (__all_sync(cuda::kAllLanes, number >= plan.items)) return;
    const unsigned real = min(number, plan.items - 1);
    const auto [image_bundle, place] = plan.queries.divide(real >> plan.bundle_bits);
    const auto [quotient, bundle] = plan.bundles.divide(image_bundle);
    image = quotient;
    head = bundle << plan.bundle_bits | (real & ((1U << plan.bundle_bits) - 1));
    query = image * plan.queries.narrow() + place;
    if (plan.order != nullptr) query = plan.order[query];
  }

  [[nodiscard]] __device__ unsigned row(const Sampling& p) const { return query * p.heads + head; }
};

/// A larger block would leave too few registers for the loads in flight. A lane of 16-bit values has twice
/// the sums.
__host__ __device__ constexpr int max_gather_threads(std::size_t element_bytes) {
  return element_bytes == 2 ? 768 : 896;
}

struct PlannedGather {
  Plan plan;
  cuda::Grid grid;
};

/// For items whose channels take so many lanes. It may enqueue an order of the queries, in `workspace`.
PlannedGather plan_gather(const Sampling& p, int channel_lanes, int most_threads, std::string_view forced,
                          const cuda::Launcher& launch, Workspace workspace);

/// With `vectors`, a lane takes 16 bytes of channels and loads a location at once; otherwise it takes one
/// channel.
void gather(const Problem& p, const Plan& plan, bool vectors, cuda::Grid grid, const cuda::Launcher& launch);
void gather_fused(const Problem& p, const Plan& plan, bool vectors, cuda::Grid grid,
                  const cuda::Launcher& launch);

}  // namespace perceptops::attention
