#pragma once

#include "core/ordered_key.h"
#include "cuda/collectives.cuh"
#include "cuda/gate.cuh"
#include "ops/boxes/nms/geometry.h"

// Boxes in shared memory, and an index that spares most pairs their comparison.
namespace perceptops::nms {

__device__ inline unsigned first_lanes(unsigned count) {
  return count >= cuda::kWarp ? cuda::kAllLanes : (1U << count) - 1;
}

/// A box's edges and class, each as one of 32 bins.
struct Bins {
  unsigned x1, y1, x2, y2, label;
};

/// Cuts the plane into 32 by 32 bins. Any rule that never decreases is right; one that fits the boxes is
/// fast.
class BinGrid {
 public:
  BinGrid() = default;

  /// Spans one box from each of the block's threads that has one.
  __device__ BinGrid(const Box& box, bool present, uint4* maxima) {
    const uint4 own{~ordered_key(box.x1), ~ordered_key(box.y1), ordered_key(box.x2), ordered_key(box.y2)};
    const uint4 keys = cuda::Team{}.max(present ? own : uint4{}, maxima);
    x_ = cuda::value_of_key<float>(~keys.x);
    y_ = cuda::value_of_key<float>(~keys.y);
    x_scale_ = __fdividef(cuda::kWarp, cuda::value_of_key<float>(keys.z) - x_);
    y_scale_ = __fdividef(cuda::kWarp, cuda::value_of_key<float>(keys.w) - y_);
  }

  [[nodiscard]] __device__ Bins bins(const Box& box, std::int64_t label) const {
    // The conversion takes NaN and negative numbers to 0.
    const auto bin = [](float offset) { return min(__float2uint_rz(offset), cuda::kWarp - 1U); };
    return {bin((box.x1 - x_) * x_scale_), bin((box.y1 - y_) * y_scale_), bin((box.x2 - x_) * x_scale_),
            bin((box.y2 - y_) * y_scale_), static_cast<unsigned>(label) % cuda::kWarp};
  }

 private:
  float x_ = 0, y_ = 0, x_scale_ = 0, y_scale_ = 0;
};

/// 32 boxes, indexed so that five lookups find the few that another box may touch.
template <class Geometry>
class BoxGroup {
 public:
  __device__ void set(int member, const Rival<Geometry>& rival) {
    shapes_[member] = rival.shape;
    labels_[member] = rival.label;
  }
  [[nodiscard]] __device__ Rival<Geometry> get(int member) const {
    return {shapes_[member], labels_[member]};
  }

  static constexpr unsigned kTables = 5;

  /// A whole warp calls this, each lane with the bins of the member of its number, if there is one.
  __device__ void index(const Bins& bins, bool present) {
#pragma unroll
    for (unsigned table = 0; table < kTables; ++table) index(table, bins, present);
  }

  /// The same for one table, so that several warps can share the job.
  __device__ void index(unsigned table, const Bins& bins, bool present) {
    constexpr unsigned kLast = cuda::kWarp - 1;
    const unsigned bin = cuda::lane_index();
    if (table == kLabelled) {
      const unsigned up_to = lanes_at_most(bins.label, bin) & __ballot_sync(cuda::kAllLanes, present);
      const unsigned below = __shfl_up_sync(cuda::kAllLanes, up_to, 1);
      tables_[table][bin] = bin == 0 ? up_to : up_to & ~below;
      return;
    }
    const unsigned flip = table >= kRightFrom ? kLast : 0;
    const unsigned edge = table == kLeftBy      ? bins.x1
                          : table == kTopBy     ? bins.y1
                          : table == kRightFrom ? bins.x2
                                                : bins.y2;
    tables_[table][bin] = lanes_at_most(edge ^ flip, bin ^ flip);
  }

  /// A mask of the members that may touch a core with these bins.
  [[nodiscard]] __device__ unsigned near(const Bins& core) const {
    return tables_[kLeftBy][core.x2] & tables_[kRightFrom][core.x1] & tables_[kTopBy][core.y2] &
           tables_[kBottomFrom][core.y1] & tables_[kLabelled][core.label];
  }

 private:
  enum Table : unsigned { kLeftBy, kTopBy, kRightFrom, kBottomFrom, kLabelled };

  /// The lanes whose `value` is at most the caller's `limit`: all 32 compared at once, a bit at a time.
  __device__ static unsigned lanes_at_most(unsigned value, unsigned limit) {
    unsigned lanes = cuda::kAllLanes;
#pragma unroll
    for (unsigned bit = 1; bit < cuda::kWarp; bit *= 2) {
      const unsigned clear = __ballot_sync(cuda::kAllLanes, (value & bit) == 0);
      lanes = (limit & bit) != 0 ? lanes | clear : lanes & clear;
    }
    return lanes;
  }

  alignas(16) typename Geometry::Shape shapes_[cuda::kWarp];
  std::int64_t labels_[cuda::kWarp];

  // For each bin, a mask of the members whose edge lies in it or on the named side of it.
  unsigned tables_[kTables][cuda::kWarp];
};

/// Walks, in order, over those of the first `end` members of up to 32 groups that are near a core. The groups
/// are screened first, so that the lanes of a warp then compare boxes in step, each in its own group.
template <class Geometry>
class NearMembers {
 public:
  __device__ NearMembers(const BoxGroup<Geometry>* groups, const Bins& core, unsigned end)
      : groups_(groups), core_(core), end_(end) {
#pragma unroll 4
    for (unsigned group = 0; group * cuda::kWarp < end; ++group) {
      groups_left_ |= (groups[group].near(core) != 0 ? 1U : 0) << group;
    }
  }

  [[nodiscard]] __device__ bool done() const { return (groups_left_ | members_) == 0; }

  /// Moves to the next one, if there is any.
  __device__ bool advance() {
    if (members_ == 0 && groups_left_ != 0) {
      const unsigned group = __ffs(groups_left_) - 1;
      groups_left_ &= groups_left_ - 1;
      number_ = group * cuda::kWarp;
      members_ = groups_[group].near(core_) & first_lanes(end_ - number_);
    }
    if (members_ == 0) return false;
    number_ = number_ / cuda::kWarp * cuda::kWarp + __ffs(members_) - 1;
    members_ &= members_ - 1;
    return true;
  }

  [[nodiscard]] __device__ unsigned number() const { return number_; }
  [[nodiscard]] __device__ Rival<Geometry> get() const {
    return groups_[number_ / cuda::kWarp].get(number_ % cuda::kWarp);
  }

 private:
  const BoxGroup<Geometry>* groups_;
  const Bins& core_;
  unsigned end_;
  unsigned groups_left_ = 0;
  unsigned members_ = 0;
  unsigned number_ = 0;
};

}  // namespace perceptops::nms
